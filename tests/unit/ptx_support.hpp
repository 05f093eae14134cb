// Runs small kernels on the PTX engine, with one buffer as all of global memory.
#pragma once

#include <doctest/doctest.h>

#include <chrono>
#include <string>
#include <vector>

#include "reference/ptx/engine.hpp"

namespace ptx_test {

using namespace reference::ptx;

inline const std::string kHeader = ".version 8.3\n.target sm_90\n.address_size 64\n";

// A kernel `k` with registers ready, the buffer's address in %out, and `body` from line 7 on.
inline std::string kernel_text(const std::string& body, const std::string& before = "") {
  return kHeader + before + R"(.visible .entry k(.param .u64 out) {
    .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>; .reg .b64 %d<16>, %out; .reg .b128 %q<4>;
    ld.param.u64 %out, [out];
    )" + body +
         "\n}\n";
}

inline Module parsed(const std::string& text) {
  auto result = parse(text);
  if (const auto* error = std::get_if<ParseError>(&result)) FAIL(error->message);
  return std::get<Module>(std::move(result));
}

class Device : public Memory {
 public:
  static constexpr uint64_t kBuffer = 0x7000'0000'0000;
  static constexpr uint64_t kData = 0x7100'0000'0000;

  explicit Device(const std::string& body, const std::string& before = "")
      : module(parsed(kernel_text(body, before))), data_(module.data_bytes) {
    module.initialise_data(data_.data(), kData);
  }

  Region find(uint64_t address) override {
    if (address >= kData) return {kData, data_.size(), data_.data()};
    return {kBuffer, words.size() * sizeof(uint32_t), words.data(), writable};
  }

  Grid start(Launch launch = {}) {
    launch.data_address = kData;
    return {*module.find_kernel("k"), launch, std::as_bytes(std::span(&kBuffer, 1)), *this};
  }

  // Gives up after a while, so that a broken engine fails the test and does not hang it.
  static Progress finish(Grid& grid) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    Progress progress = grid.run();
    while (progress != Progress::Finished && progress != Progress::Faulted &&
           std::chrono::steady_clock::now() < deadline) {
      progress = grid.run();
    }
    return progress;
  }

  void run(const Launch& launch = {}) {
    Grid grid = start(launch);
    const Progress progress = finish(grid);
    REQUIRE_MESSAGE(progress == Progress::Finished, grid.fault().message);
  }

  std::vector<uint32_t> first(size_t count) const { return {words.data(), words.data() + count}; }

  Module module;
  std::vector<uint32_t> words = std::vector<uint32_t>(256);
  bool writable = true;

 private:
  std::vector<std::byte> data_;
};

using Words = std::vector<uint32_t>;

inline Launch shaped(uint32_t blocks, uint32_t threads) {
  Launch launch;
  launch.grid[0] = blocks;
  launch.block[0] = threads;
  return launch;
}

}  // namespace ptx_test

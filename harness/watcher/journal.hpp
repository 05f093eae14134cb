// Writes a program's calls as a log. It holds no code, and none of the data that copies move.
#pragma once

#include <atomic>
#include <set>

#include "log/file.hpp"
#include "watcher/profiler.hpp"

namespace cuconform::watcher {

class Journal {
 public:
  // The whole log has every call, with its kernel's arguments. Before a kernel's first use come the
  // watcher's own questions about its parameters, as calls that are aside.
  // Otherwise it is for comparing answers. It then has each function's first calls and later
  // failures, and remarks with the checksums of downloads.
  Journal(const std::string& stem, Memory& memory, bool is_whole);

  // Makes the call.
  CUresult write(const layer::Call& call, Profiler& profiler);

 private:
  using Sizes = std::vector<std::size_t>;
  struct Download {
    const char* symbol;
    log::Value target;
    std::uint64_t stream;
  };

  template <class Make>
  log::Call logged(const layer::Call& call, bool is_aside, const Make& make);
  std::optional<log::Walker::Sizes> sizes_of(std::uint64_t pointer, const api::Members& among);
  Sizes ask_for_sizes(std::uint64_t kernel);
  void sum_downloads(const log::Call& call);

  Memory& memory_;
  const bool is_whole_;
  log::Writer writer_;
  log::Walker walker_;
  std::atomic<std::uint64_t> late_failures_ = 0;
  std::recursive_mutex mutex_;  // for the rest
  std::map<std::uint64_t, const Sizes*> kernels_;
  std::set<Sizes> layouts_;
  std::vector<Download> downloads_;  // that may still be under way
  std::uint64_t bytes_to_sum_ = std::uint64_t{1} << 28;
};

}  // namespace cuconform::watcher

// Programs of the runtime API. They hand their PTX to a runtime as the code that nvcc writes does.
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <numeric>

#include "client/client.hpp"
#include "support/files.hpp"

namespace cuconform::client {
namespace {

using std::size_t;
using Stream = void*;

enum : int { Upload = 1, Download = 2, OnDevice = 3 };
constexpr int refused_as_implicit = 906;  // cudaErrorStreamCaptureImplicit

struct Dim3 {
  unsigned x, y = 1, z = 1;
};

// A fatbin with one entry, as `fatbinary` writes it for uncompressed PTX.
struct Fatbin {
  std::uint32_t magic = 0xBA55ED50;
  std::uint16_t version = 1, header_size = 16;
  std::uint64_t size = sizeof(Fatbin) - header_size;
  std::uint16_t kind = 1, entry_version = 0x101;
  std::uint32_t entry_size = 80;
  std::uint64_t text_size = sizeof ptx;
  std::uint32_t compressed_size = 0, options_at = 64;
  std::uint16_t minor = 0, major = 6;
  std::uint32_t architecture = 70;
  std::array<std::uint64_t, 6> flags_and_options{0, 0x11, 0, 0, 72, 0};
  std::array<char, 32768> ptx{};
};

struct Code {
  std::int32_t magic = 0x466243B1, version = 1;
  const Fatbin* data = &fatbin;
  void* unused = nullptr;
  Fatbin fatbin;
};

class Runtime {
 public:
  explicit Runtime(const Axes& axes)
      : library(
            {text("{}/libcudart-{}.so", folders_above("/proc/self/exe").at(0), axes.at("runtime"))},
            "cudaMalloc"),
        per_thread_(axes.at("build") == "per-thread") {
    if (std::stoi(axes.at("runtime")) > cuda_version() / 1000)
      throw Unsupported("the runtime is of a later major version than the driver");
    int major = 0;
    library.call("cudaDeviceGetAttribute", &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
    if (major < 7) throw Unsupported("it needs sm_70");
  }

  // What the runtime's header makes of a name in this build.
  [[nodiscard]] std::string bound(const std::string& name) const {
    const bool takes_stream = name.ends_with("Async") || name == "cudaLaunchKernel";
    return per_thread_ ? name + (takes_stream ? "_ptsz" : "_ptds") : name;
  }

  // A kernel is known by an address on the host. The runtime keeps those, and the code.
  [[nodiscard]] const void* load(const std::string& file, const char* kernel) const {
    static std::deque<Code> codes;
    Code& code = codes.emplace_back();
    shipped_ptx(file).copy(code.fatbin.ptx.data(), code.fatbin.ptx.size() - 1);
    void* const module = library.attempt<void*>("__cudaRegisterFatBinary", &code);
    library.attempt<void>("__cudaRegisterFunction", module, &code, kernel, kernel, -1, nullptr,
                          nullptr, nullptr, nullptr, nullptr);
    library.attempt<void>("__cudaRegisterFatBinaryEnd", module);
    return &code;
  }

  template <class... Types>
  void launch(const void* kernel, Dim3 grid, Dim3 block, Types... values) const {
    std::array<void*, sizeof...(Types)> arguments{&values...};
    library.call(bound("cudaLaunchKernel"), kernel, grid, block, arguments.data(), size_t{0},
                 Stream{});
  }

  template <class Type>
  [[nodiscard]] std::shared_ptr<Type[]> allocate(size_t count, bool pinned = false) const {
    Type* memory = nullptr;
    library.call(pinned ? "cudaMallocHost" : "cudaMalloc", &memory, count * sizeof(Type));
    return {memory,
            [this, pinned](Type* p) { library.attempt(pinned ? "cudaFreeHost" : "cudaFree", p); }};
  }

  [[nodiscard]] std::shared_ptr<void> make_stream(unsigned flags) const {
    Stream stream = nullptr;
    library.call("cudaStreamCreateWithFlags", &stream, flags);
    return {stream, [this](Stream s) { library.attempt("cudaStreamDestroy", s); }};
  }

  const Library library;

 private:
  bool per_thread_;
};

// Scalars, arrays and a vector, most of them after padding.
void pass_arguments(const Runtime& runtime) {
  static std::uint8_t first = 0;  // so that no launch passes on what an earlier one left
  using Values = std::array<std::int64_t, 13>;
  const Values sent{++first, 2, 3, 4, 5LL << 40, 6LL << 40, 7, -8, 9, 10, -11, 12, -13};
  const auto out = runtime.allocate<Values>(1);
  runtime.launch(runtime.load("params/mixed.ptx", "mixed"), {1}, {1}, first, out.get(),
                 std::array<char, 3>{2, 3, 4}, 7.0F, std::array{sent[4], sent[5]}, std::int16_t{-8},
                 9.0, std::array{10, -11, 12}, std::int8_t{-13});
  Values got{};
  runtime.library.call(runtime.bound("cudaMemcpy"), &got, out.get(), sizeof got, Download);
  say(got == sent ? "layout: the values arrive" : "layout: other values arrive");
}

// As cases/vis/pipeline.test: a copy lands while a kernel runs that has the old data cached.
void feed_running_kernel(const Runtime& runtime, const Settings& settings) {
  const Library& library = runtime.library;
  const void* kernel = runtime.load("vis/pipeline.ptx", "pipeline");
  constexpr size_t count = 32, bytes = 4 * count;
  const auto host = runtime.allocate<unsigned>(2 * count, true);
  const auto device = runtime.allocate<unsigned>(3 * count);
  const auto copies = runtime.make_stream(1);
  unsigned *values = host.get(), *flags = values + count;
  unsigned *state = device.get(), *input = state + count, *out = input + count;
  std::iota(values, flags, 1000);
  flags[0] = flags[1] = 0;
  library.call(runtime.bound("cudaMemset"), state, 0, 3 * bytes);
  library.call("cudaDeviceSynchronize");
  constexpr unsigned acquire = 0, cached = 1;
  const std::chrono::duration<double> patience(2 * settings.time_scale);
  auto nanoseconds = static_cast<std::uint64_t>(patience.count() * 1e9);
  runtime.launch(kernel, {2}, {count}, flags, state, input, out, acquire, cached, nanoseconds);
  const auto end = std::chrono::steady_clock::now() + patience;
  while (std::atomic_ref(flags[0]) == 0 && std::chrono::steady_clock::now() < end)
    std::this_thread::yield();
  library.call(runtime.bound("cudaMemcpyAsync"), input, values, bytes, Upload, copies.get());
  library.call("cudaStreamSynchronize", copies.get());
  std::atomic_ref(flags[1]).store(1);
  std::array<unsigned, 3 * count> got{};
  library.call(runtime.bound("cudaMemcpy"), got.data(), state, sizeof got, Download);
  // As when launches block, which is legal.
  if (got[1] != 1) throw Unsupported("the kernel had ended before the host could feed it");
  for (size_t index = 0; index < count; ++index) {
    if (got.at(2 * count + index) != values[index] + index)
      throw std::runtime_error("the kernel read stale data");
  }
  say("pipeline: the values arrive");
}

// Nothing is timed: while a blocking stream is capturing, any use of the legacy stream is refused.
template <class Work>
const char* stream_used_by(const Runtime& runtime, const std::string& name, const Work& work) {
  const Library& library = runtime.library;
  library.require(name, work());  // loads whatever it needs
  const auto blocking = runtime.make_stream(0);
  library.call("cudaStreamBeginCapture", blocking.get(), CU_STREAM_CAPTURE_MODE_RELAXED);
  const int result = work();
  void* graph = nullptr;
  if (library.attempt("cudaStreamEndCapture", blocking.get(), &graph) == 0)
    library.call("cudaGraphDestroy", graph);
  library.call("cudaDeviceSynchronize");
  if (result == refused_as_implicit) return "legacy";
  library.require(name, result);
  return "per-thread";
}

void name_streams(const Runtime& runtime, bool of_launches) {
  const void* kernel = runtime.load("params/mixed.ptx", "nothing");
  const auto words = runtime.allocate<int>(2);
  int value = 0;
  const auto report = [&](const char* thread) {
    const auto tell = [&](const char* what, const char* name, auto... arguments) {
      const auto work = [&] { return runtime.library.attempt(runtime.bound(name), arguments...); };
      say(text("{} thread: {} {}", thread, what, stream_used_by(runtime, name, work)));
    };
    if (of_launches) {
      tell("launch", "cudaLaunchKernel", kernel, Dim3{1}, Dim3{1}, nullptr, size_t{0}, Stream{});
      tell("copy", "cudaMemcpy", &value, words.get(), sizeof value, Download);
    } else {
      tell("memset", "cudaMemset", words.get(), 0, sizeof value);
      tell("copy", "cudaMemcpyAsync", words.get() + 1, words.get(), sizeof value, OnDevice,
           Stream{});
    }
  };
  report("main");
  std::async(std::launch::async, report, "second").get();
}

}  // namespace

void check_runtime(const Settings& settings, const Axes& axes) {
  cuda();  // so that a runtime that is missing is not taken for a program without a driver
  const Runtime runtime(axes);
  const std::string& program = axes.at("program");
  if (program == "layout") return pass_arguments(runtime);
  if (program == "pipeline") return feed_running_kernel(runtime, settings);
  name_streams(runtime, program == "launches");
}

}  // namespace cuconform::client

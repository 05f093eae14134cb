// The reference driver's PTX engine: parses a module and runs its kernels on the CPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace reference::ptx {

using Dim3 = std::array<uint32_t, 3>;

constexpr uint64_t volume(const Dim3& size) { return uint64_t{size[0]} * size[1] * size[2]; }

inline constexpr unsigned kMultiprocessors = 16;
// An ordinary launch keeps blocks resident up to whichever limit it reaches first.
inline constexpr unsigned kResidentBlocks = 512;
inline constexpr unsigned kResidentThreads = 32768;

struct Parameter {
  uint32_t offset = 0;
  uint32_t size = 0;
};

struct Code;  // decoded instructions, private to the engine

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;  // the end of the last parameter: no tail padding
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;
  // The driver checks a launch against these.
  std::optional<Dim3> max_threads;       // .maxntid
  std::optional<Dim3> required_threads;  // .reqntid
  std::optional<Dim3> required_cluster;  // .reqnctapercluster
  std::shared_ptr<const Code> code;
};

// A .global or .const variable, placed in the module's data.
struct Variable {
  std::string name;
  uint64_t offset = 0;
  uint64_t size = 0;
  std::vector<std::byte> initial;  // may be shorter than size; the rest is zero
};

// Immutable once parsed, so threads and contexts may share it.
struct Module {
  unsigned version = 0;  // 81 for ".version 8.1"
  unsigned target = 0;   // 90 for ".target sm_90"
  std::vector<Kernel> kernels;
  std::vector<Variable> variables;
  uint64_t data_bytes = 0;            // one device allocation holds all variables
  std::vector<uint64_t> relocations;  // offsets of the 64-bit words that point into the data

  const Kernel* find_kernel(std::string_view name) const;
  const Variable* find_variable(std::string_view name) const;
  // Fills data_bytes at `host`, which kernels will know as `device_address`.
  void initialise_data(void* host, uint64_t device_address) const;
};

struct ParseError {
  enum class Kind { Invalid, VersionTooNew, Unsupported };
  Kind kind = Kind::Invalid;
  unsigned line = 0;
  std::string message;  // whole, for the JIT log: "line 7: unsupported instruction 'wmma.load'"
};

std::variant<Module, ParseError> parse(std::string_view text, unsigned newest_version = 90);

// One allocation as kernels see it. `host` is aligned like `address`, modulo 16.
struct Region {
  uint64_t address = 0;
  uint64_t size = 0;
  void* host = nullptr;
  bool writable = true;
};

// Global memory. Addresses from 0xfff0'0000'0000'0000 up are the engine's own.
class Memory {
 public:
  virtual ~Memory() = default;
  // The allocation that holds `address`, or one with a null `host`. It must stay valid until the
  // calling Grid::run returns; the engine remembers it no longer than that.
  virtual Region find(uint64_t address) = 0;
};

struct Launch {
  Dim3 grid{1, 1, 1};
  Dim3 block{1, 1, 1};
  std::optional<Dim3> cluster;  // must divide grid; defaults to Kernel::required_cluster
  uint32_t dynamic_shared_bytes = 0;
  uint64_t data_address = 0;  // where the module's data is
  bool cooperative = false;   // every block is resident at once
  bool random = false;        // interleave threads at random, by seed
  bool weak = false;          // loads return stale values where the memory model allows
  uint64_t seed = 0;
};

enum class Progress {
  Finished,
  Running,
  Spinning,  // every thread only waits for memory or the clock to change: the caller may nap
  Faulted,
};

struct Fault {
  enum class Kind { IllegalAddress, MisalignedAddress, Trap, OutOfResources };
  Kind kind = Kind::Trap;
  std::string message;  // names the kernel, the line and the address
};

// One launch, run in slices. One thread at a time may use it.
class Grid {
 public:
  // Copies `arguments` (missing bytes read as zero) and shares ownership of the kernel's code.
  // Only `memory` must outlive the grid.
  Grid(const Kernel& kernel, const Launch& launch, std::span<const std::byte> arguments,
       Memory& memory);
  Grid(Grid&&) noexcept;
  Grid& operator=(Grid&&) noexcept;
  ~Grid();

  // Runs about `instructions` instructions, fewer if the grid ends or only spins.
  Progress run(uint64_t instructions = 20000);
  const Fault& fault() const;  // after Progress::Faulted

 private:
  class Scheduler;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace reference::ptx

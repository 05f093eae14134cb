// One piece of work, with memory of its own in which it leaves a trace. Whether it has run is read
// from that trace, not asked of its stream: a driver that used the wrong stream would answer
// wrongly.
#pragma once

#include <thread>

#include "exec/resources/transfer.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec {

class Job;

enum class Where {
  Nowhere,
  Device,
  Pinned,
  Array,
  Mark,       // mapped memory if that is live
  Traceless,  // the work leaves no trace that says when it ran, so it cannot be probed
};

// The part of a job's blocks that it reads and writes. A block is 4 slices of 4 rows of 32 bytes.
struct Box {
  static constexpr std::size_t pitch = 32;
  static constexpr std::size_t rows = 4;
  static constexpr std::size_t bytes = pitch * rows * 4;

  Corner from, to;
  std::size_t width, height, depth;
};

// What a kind of work leaves behind: a copy of its source, or else the low `fill` bytes of
// Job::value over and over. With no destination, it has run when its event is complete.
struct Effect {
  Where from;
  Where to;
  Box box;
  std::size_t fill = 0;
};

struct WorkKind {
  std::string_view name;
  std::string_view alias;  // a plain word for the commonest kinds
  std::string_view sets;   // the @sets that it is in
  Effect effect;
  void (*submit)(Frame&, Job&, CUstream);
  // If the call may block its thread, the kind that serves as its control.
  std::string_view control = {};
  // Makes what `submit` will need, and checks an effect that is not a trace.
  void (*prepare)(Frame&, Job&) = nullptr;
  void (*verify)(const driver::Api&, const Job&) = nullptr;
};

enum class Progress { Pending, Done, Unknown };

class Job {
 public:
  static constexpr std::uint64_t value = 0x8877665544332211;

  // Make jobs while a variant is being prepared.
  static Job& make(Frame& frame, const WorkKind& kind);
  Job(Frame& frame, const WorkKind& kind);

  void submit(Frame& frame, CUstream stream);
  // Unknown if device memory could not be looked at within `limit`.
  Progress progress(Frame& frame, Clock::duration limit);
  // The same test as a term of the log.
  [[nodiscard]] log::Value is_done(const Frame& frame, bool nudges) const;
  // Makes no driver call, and so is false unless the destination is host memory.
  [[nodiscard]] bool landed_on_host() const;
  // Queries the job's stream, since nothing else obliges a driver to start it.
  void nudge(const Frame& frame) const;

  // The first byte that it writes.
  [[nodiscard]] CUdeviceptr target() const { return transfer.to.address(); }
  [[nodiscard]] void* host_target() const { return transfer.to.pointer(); }

  const WorkKind& kind;
  Transfer transfer;
  driver::OwnedEvent event;
  driver::DeviceMemory allocation;
  driver::OwnedGraph graph;
  driver::OwnedExecutable executable;
  std::optional<Said> answer;  // from a probe made while submit() was blocked

 private:
  TransferEnd allocate(Frame& frame, Where where, Corner corner, const script::Bytes& content);
  [[nodiscard]] bool leaves_trace() const;
  void verify(const driver::Api& cu) const;

  Context& context_;
  std::uint8_t* glimpse_ = nullptr;  // where a look at device memory lands
  std::atomic<bool> submitted_ = false;
  bool is_logged_ = false;
  CUstream stream_ = nullptr;
  std::thread::id thread_;
  const Gate* behind_ = nullptr;  // only in a per-thread stream
};

}  // namespace cuconform::exec

// Faults in copies, and in when the host and the device see each other's writes.
#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "faults/launch.hpp"

namespace faults {
namespace {

enum class Wait { None, Stream, Context, Event, Query, HostFunction, Copy };

Wait wait_of(Id id) {
  if (id == Id::StreamSynchronize) return Wait::Stream;
  if (id == Id::CtxSynchronize || id == Id::CtxSynchronize_v2) return Wait::Context;
  if (id == Id::EventSynchronize) return Wait::Event;
  if (id == Id::StreamQuery || id == Id::EventQuery) return Wait::Query;
  if (id == Id::LaunchHostFunc || id == Id::StreamAddCallback) return Wait::HostFunction;
  return has_twin(id) && !takes_stream(id) ? Wait::Copy : Wait::None;
}

bool frees_host_memory(Id id) { return id == Id::MemFreeHost || id == Id::MemHostUnregister; }

// As in a remoting layer: the device has a copy of each mapped buffer, and changes cross in
// batches.
class Mirrors {
 public:
  void add(std::uint8_t* host, std::size_t size) {
    void* copy = nullptr;
    const unsigned flags = CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE;
    if (real<Id::MemHostAlloc>(&copy, size, flags) != CUDA_SUCCESS) return;
    std::memcpy(copy, host, size);
    const std::lock_guard lock(mutex_);
    mirrors_[host] = {static_cast<std::uint8_t*>(copy), Bytes(host, host + size)};
  }

  void remove(std::uint8_t* host) {
    std::unique_lock lock(mutex_);
    const auto removed = mirrors_.extract(host);
    lock.unlock();
    if (removed) real<Id::MemFreeHost>(removed.mapped().copy);
  }

  void redirect(const std::uint8_t* host, CUdeviceptr* device) {
    const std::lock_guard lock(mutex_);
    for (const auto& [start, mirror] : mirrors_) {
      const std::size_t offset = to_word(host) - to_word(start);
      if (offset < mirror.agreed.size() && strike_lastingly())
        *device = to_word(mirror.copy + offset);
    }
  }

  void carry(bool to_device) {
    const std::lock_guard lock(mutex_);
    for (auto& [host, mirror] : mirrors_) {
      carry_changes(to_device ? host : mirror.copy, to_device ? mirror.copy : host, mirror.agreed);
    }
  }

 private:
  struct Mirror {
    std::uint8_t* copy;
    Bytes agreed;  // what both sides held when they last met
  };

  static void carry_changes(const std::uint8_t* from, std::uint8_t* to, Bytes& agreed) {
    constexpr std::size_t page = 4096;
    for (std::size_t start = 0; start < agreed.size(); start += page) {
      const std::size_t end = std::min(start + page, agreed.size());
      if (std::memcmp(from + start, &agreed[start], end - start) == 0) continue;
      for (std::size_t at = start; at < end; ++at) {
        if (from[at] != agreed[at]) to[at] = agreed[at] = from[at];
      }
    }
  }

  std::mutex mutex_;
  std::map<std::uint8_t*, Mirror> mirrors_;
};

struct Mirroring {
  bool registered;
  unsigned allocation_flags;  // allocations with any of these are mirrored
  bool to_device = true;
  bool to_host = true;

  CUresult operator()(Call& call) const {
    auto& mirrors = lasting<Mirrors>();
    const Wait wait = wait_of(call.id);
    if (to_device && has_twin(call.id) && wait != Wait::Query) mirrors.carry(true);
    if (frees_host_memory(call.id)) mirrors.remove(call.get<std::uint8_t*>(0));
    const CUresult result = call.forward();
    if (result != CUDA_SUCCESS) return result;
    if (call.id == Id::MemHostAlloc && (call.words[2] & allocation_flags) != 0) {
      mirrors.add(*call.get<std::uint8_t**>(0), call.words[1]);
    } else if (call.id == Id::MemHostRegister_v2 && registered) {
      mirrors.add(call.get<std::uint8_t*>(0), call.words[1]);
    } else if (call.id == Id::MemHostGetDevicePointer_v2) {
      mirrors.redirect(call.get<std::uint8_t*>(1), call.get<CUdeviceptr*>(0));
    } else if (to_host && wait != Wait::None && wait != Wait::HostFunction) {
      mirrors.carry(false);
    }
    return result;
  }
};

// Downloads do arrive, but one kind of wait puts the old bytes back until another kind comes.
struct Download {
  std::uint8_t* target;
  Bytes old;
  Bytes hidden = {};

  [[nodiscard]] bool is_old() const { return std::memcmp(target, old.data(), old.size()) == 0; }
};

void hide_downloads(void* /*unused*/ = nullptr) {
  auto [pending, lock] = locked<std::vector<Download>>();
  for (Download& each : pending) {
    if (!each.hidden.empty() || each.is_old() || !strike()) continue;
    each.hidden.assign(each.target, each.target + each.old.size());
    std::ranges::copy(each.old, each.target);
  }
}

void deliver_downloads() {
  auto [pending, lock] = locked<std::vector<Download>>();
  for (const Download& each : std::exchange(pending, {})) {
    if (each.is_old()) std::ranges::copy(each.hidden, each.target);
  }
}

Act withholding_downloads(Wait after) {
  return [after](Call& call) {
    const Wait wait = wait_of(call.id);
    if (call.id == Id::MemcpyDtoHAsync_v2 && is_pinned(call.words[0]) && call.words[2] != 0) {
      auto* const target = call.get<std::uint8_t*>(0);
      locked<std::vector<Download>>().first.push_back(
          {target, Bytes(target, target + call.words[2])});
    }
    if (frees_host_memory(call.id)) deliver_downloads();
    if (wait == Wait::HostFunction) {
      if (wait == after) real<Id::LaunchHostFunc>(call.stream(), hide_downloads, nullptr);
      return call.forward();
    }
    const CUresult result = call.forward();
    if (result == CUDA_SUCCESS && wait == after) hide_downloads();
    if (result == CUDA_SUCCESS && wait != after && wait != Wait::None) deliver_downloads();
    return result;
  };
}

CUresult read_source_at_once(Call& call) {
  constexpr std::size_t ring_bytes = 16 << 20;
  thread_local void* ring = nullptr;
  thread_local std::size_t used = 0;
  const std::size_t size = call.words[2];
  if (!is_pinned(call.words[1]) || size > ring_bytes / 4 || is_capturing(call.stream())) {
    return call.forward();
  }
  if (ring == nullptr) real<Id::MemHostAlloc>(&ring, ring_bytes, CU_MEMHOSTALLOC_PORTABLE);
  if (ring != nullptr && strike()) {
    if (used + size > ring_bytes) used = 0;
    call.set(1, std::memcpy(static_cast<char*>(ring) + used, call.get<void*>(1), size));
    used += size;
  }
  return call.forward();
}

template <class Description>
Act dropping(std::size_t Description::*offset) {
  return changing_pointee<Description>(
      0, [offset](Description& copy) { return std::exchange(copy.*offset, 0) != 0; });
}

bool drop_last_bytes(Call& call) {
  const std::size_t size = std::exchange(call.words[2], call.words[2] / 4 * 4);
  return size > 65536 && size % 4 != 0;
}

// As without unified addressing: only memory that was asked to be mapped can go to a kernel.
CUresult refuse_unmapped_addresses(Call& call) {
  thread_local std::set<std::uint64_t> unmapped;
  if (call.id == Id::MemFreeHost) unmapped.erase(call.words[0]);
  const std::optional<Block> block = is_launch(call.id) ? Launch(call).read() : std::nullopt;
  if (block && block->slots.front().size == sizeof(std::uint64_t)) {
    std::uint64_t address = 0;
    std::memcpy(&address, block->bytes.data(), sizeof address);
    if (unmapped.contains(address) && strike()) return CUDA_ERROR_INVALID_VALUE;
  }
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS && call.id == Id::MemHostAlloc &&
      (call.words[2] & CU_MEMHOSTALLOC_DEVICEMAP) == 0) {
    unmapped.insert(*call.get<std::uint64_t*>(0));
  }
  return result;
}

CUresult queue_host_copy(Call& call) {
  // Done by a host function, and so only once the stream gets there.
  if (!is_pinned(call.words[0]) || !is_pinned(call.words[1]) || !strike()) return call.forward();
  const CUhostFn copy = [](void* data) {
    const auto* queued = static_cast<Call*>(data);
    std::memmove(queued->get<void*>(0), queued->get<void*>(1), queued->words[2]);
    delete queued;
  };
  return real<Id::LaunchHostFunc>(call.stream(), copy, new Call(call));
}

FAULTS(add_memory_faults) {
  const auto mirror = [&](const char* name, const char* summary, const char* rules, Mirroring how) {
    faults.push_back(watching_every_call({name, summary, rules, every_function(), how}));
  };
  mirror("mapped-memory-not-live", "mapped memory is exchanged only at submissions and waits",
         "vis.mapped.handshake vis.pipeline.payload vis.mapped.*",
         {true, CU_MEMHOSTALLOC_DEVICEMAP});
  mirror("registered-memory-not-live",
         "registered memory is exchanged only at submissions and waits", "vis.mapped.handshake",
         {true, 0});
  mirror("registered-memory-not-written-back",
         "the host never sees a kernel's writes to registered memory", "vis.host.after_sync",
         {true, 0, true, false});
  mirror("write-combined-memory-not-sent",
         "a kernel never sees the host's writes to write-combined memory", "vis.host.before_launch",
         {false, CU_MEMHOSTALLOC_WRITECOMBINED, false, true});

  const std::array<std::pair<const char*, Wait>, 5> waits{{{"stream-wait", Wait::Stream},
                                                           {"context-wait", Wait::Context},
                                                           {"event-wait", Wait::Event},
                                                           {"query", Wait::Query},
                                                           {"host-function", Wait::HostFunction}}};
  for (const auto& [name, wait] : waits) {
    faults.push_back(
        watching_every_call({std::string("download-missing-at-") + name,
                             "a download has not arrived after this kind of wait",
                             "vis.host.after_sync vis.hostfn.both_ways copy.async.stream_order",
                             "cuMemcpyDtoHAsync_v2", withholding_downloads(wait)}));
  }

  const char* planes = "cuMemcpy2D*";
  const char* volumes = "cuMemcpy3D_v2 cuMemcpy3DAsync_v2";
  const char* lines = "cuMemcpy cuMemcpyAsync cuMemcpy[HD]to[HD]*";
  const char* copies = "copy.async.stream_order copy.*";
  faults.add({
      {"upload-reads-source-at-once", "an upload from pinned memory reads it when it is queued",
       "copy.async.stream_order", "cuMemcpyHtoDAsync_v2", read_source_at_once},
      watching_every_call({"pinned-memory-not-unified",
                           "a kernel cannot be given unmapped pinned memory", "vis.mapped.pointer",
                           "cuMemHostAlloc", refuse_unmapped_addresses}),
      {"host-copy-queued", "an asynchronous copy between host buffers returns before it is done",
       "copy.htoh.complete", "cuMemcpyAsync", queue_host_copy},
      {"2d-copy-drops-target-x", "a 2D copy ignores dstXInBytes", copies, planes,
       dropping(&CUDA_MEMCPY2D::dstXInBytes)},
      {"3d-copy-drops-source-z", "a 3D copy ignores srcZ", copies, volumes,
       dropping(&CUDA_MEMCPY3D::srcZ)},
      {"3d-copy-drops-target-y", "a 3D copy ignores dstY", copies, volumes,
       dropping(&CUDA_MEMCPY3D::dstY)},
      {"large-copy-drops-last-bytes", "a copy of over 64 KiB moves only whole words",
       "copy.dtoh.complete copy.*", lines, changing(drop_last_bytes)},
  });
}

}  // namespace
}  // namespace faults

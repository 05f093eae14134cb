// Devices and their contexts.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "reference/core/shared_pages.hpp"
#include "reference/core/work.hpp"

namespace reference {

inline constexpr size_t kDeviceBytes = size_t{40} << 30;
inline constexpr int kLeastPriority = 0;

struct Context;
struct Stream;

struct Device {
  CUdevice ordinal = 0;
  // The primary context keeps its handle when it is reset.
  CUcontext primary_handle = nullptr;
  Context* primary = nullptr;
  unsigned primary_flags = 0;
  unsigned primary_users = 0;
};

// The last op of a stream, while it may be unfinished. It outlives the stream.
struct Tail {
  OpPtr op;
  bool blocking = false;
};

// Never freed, only emptied, so that pointers to it stay good across a wait.
struct Context {
  CUcontext handle = nullptr;
  uint64_t id = 0;
  CUdevice device = 0;
  unsigned flags = 0;
  bool destroyed = false;
  CUresult fault = CUDA_SUCCESS;
  Descriptor claim;                // in exclusive-process mode
  std::set<const Context*> peers;  // whose memory its kernels reach

  std::shared_ptr<Stream> legacy_stream;
  std::map<uint64_t, std::shared_ptr<Stream>> per_thread_streams;  // by HostThread::id
  std::vector<Tail> tails;
  OpPtr barrier;  // from cuCtxWaitEvent: all later work follows it

  std::map<CUlimit, size_t> limits;
  CUfunc_cache cache = CU_FUNC_CACHE_PREFER_NONE;

  // A green context has only streams of its own. Its memory, code and events are its parent's.
  Context* parent = nullptr;
  CUgreenCtx green_handle = nullptr;
  std::vector<Context*> green_children;
  unsigned multiprocessors = 0;

  Context& owner() { return parent != nullptr ? *parent : *this; }
  void throw_fault() const;
  Ops pending_work() const;
};

void create_devices();
Device& device_at(CUdevice ordinal);
int greatest_priority();

std::deque<Context>& all_contexts();
// Null means the current context. This one may be green, while those below give its parent.
Context& exact_context(CUcontext handle);
Context& context_at(CUcontext handle);
// Null means the current context. Unlike current_context(), it may have faulted.
Context& context_or_current(CUcontext handle);
// The calling thread's context, which must not have faulted.
Context& current_context();

void check_context_flags(unsigned flags);

// Before memory or code goes away: waits until the context's work no longer needs it.
void drain(Context& context);

struct Share : KnownBy<CUdevResourceDesc> {
  unsigned multiprocessors = 0;
};

// Null means the current context, if that is green.
Context& green_context_at(CUgreenCtx handle);

}  // namespace reference

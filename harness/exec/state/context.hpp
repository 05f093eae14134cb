// A context of the driver's, with what the runner keeps in it.
#pragma once

#include <set>

#include "exec/resources/modules.hpp"
#include "exec/resources/scratch.hpp"

namespace cuconform::exec {

class Context {
 public:
  Context(const driver::Api& cu, const driver::Device& on, CUcontext context)
      : device(on), handle(context), scratch(cu), control_(cu), observer_(cu) {}

  // Non-blocking streams for a probe's control, and for looking at device memory.
  CUstream control() { return made(control_); }
  CUstream observer() { return made(observer_); }

  // Frees what the runner has here, before the context ends: a green one takes nothing with it.
  void empty() {
    modules.forget_all();
    scratch.release();
    control_.destroy();
    observer_.destroy();
  }

  const driver::Device& device;
  CUcontext handle;
  std::string kind;  // "primary" or "created"; empty if a case made it
  const driver::Lifetime lifetime = driver::Lifetime::begin();
  ModuleCache modules;
  Scratch scratch;
  std::set<std::string, std::less<>> warmed;  // kinds of work whose code the driver has loaded

 private:
  static CUstream made(driver::OwnedStream& stream) {
    if (stream.get() == nullptr) stream.make<api::Id::StreamCreate>(CU_STREAM_NON_BLOCKING);
    return stream.get();
  }

  driver::OwnedStream control_;
  driver::OwnedStream observer_;
};

}  // namespace cuconform::exec

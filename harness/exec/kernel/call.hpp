// A kernel call written in a case, made ready for the driver.
#pragma once

#include "exec/kernel/launch.hpp"

namespace cuconform::exec {

// For a statement with a `call` field. The fields grid, block, shared, form, size, misaligned,
// recipe, storage, cluster, cooperative, attributes, residency and function are used if it has
// them.
class PreparedCall {
 public:
  // Loads the kernel, sees that kernels run at all, and flushes argument storage.
  static void prepare(Frame& frame, const Statement& statement);

  PreparedCall(Frame& frame, const Statement& statement)
      : PreparedCall(frame, statement, frame.plan().setting.method) {}
  PreparedCall(Frame& frame, const Statement& statement, Method method);
  PreparedCall(const PreparedCall&) = delete;
  PreparedCall& operator=(const PreparedCall&) = delete;

  // Its `taken` checks that the driver left the storage alone, and then poisons the values.
  Launch launch;
};

// The variant's latest call, as `echo` and the like need it.
struct SentArguments {
  const script::Call* call;
  script::Layout layout;
  script::Bytes packed;
  std::size_t index;  // its place among the outcome's launches, when tracing

  static const SentArguments& latest(const Frame& frame);
};

// Argument storage that a case names, to launch from again.
struct NamedStorage {
  ArgumentStorage* storage = nullptr;
  const script::Kernel* kernel = nullptr;
};

// In the way that the variant loads modules, unless `as_library`.
LoadedModule& loaded(Frame& frame, const script::ModuleRef& module, bool as_library = false);

// The kernel in the current context, even where launches take a CUkernel.
CUfunction function_of(Frame& frame, const script::Call& call);

// Where the driver says that a parameter starts. `size` may be null.
std::size_t parameter_offset(Frame& frame, const script::Call& call, std::size_t index,
                             std::size_t* size);

}  // namespace cuconform::exec

#include "exec/calls/plain_call.hpp"

#include "api/pointers.hpp"

namespace cuconform::exec {
namespace {

// The context that this call will end, if the runner has anything in it.
Context* context_ended_by(const Frame& frame, Id id, const void* const* arguments) {
  const std::string_view name = api::function(id).base;
  Session& session = frame.session();
  if (name == "cuCtxDestroy") {
    auto* const handle = argument<CUcontext>(arguments, 0);
    if (session.keeps(handle) && !frame.ledger().owns(reinterpret_cast<std::uint64_t>(handle)) &&
        session.find(handle) != nullptr) {
      throw std::logic_error(
          "the runner owns this context; make one with cuCtxCreate, and destroy that");
    }
    return session.find(handle);
  }
  if (name == "cuGreenCtxDestroy")
    return session.find(frame.ledger().context_of(argument<CUgreenCtx>(arguments, 0)));
  if (name != "cuDevicePrimaryCtxReset" && name != "cuDevicePrimaryCtxRelease") return nullptr;
  const auto device = argument<CUdevice>(arguments, 0);
  Context* kept = session.find_primary(device);
  if (kept == nullptr)
    return session.find(frame.ledger().retained(device, name.ends_with("Release") ? 1 : SIZE_MAX));
  if (name.ends_with("Reset")) return kept;
  if (frame.ledger().retained(device, SIZE_MAX) != nullptr) return nullptr;
  throw std::logic_error(
      "this would release the runner's hold on the primary context; retain it first");
}

// Does now what would have been done when the variant ends.
void settle(Frame& frame, Context& context) {
  if (frame.gates().any_held_here())
    throw std::logic_error("ending a context waits for its work; 'release' first");
  const Ending::Tasks tasks = frame.ending().take(context);
  CUcontext current = nullptr;
  frame.plumbing().call<Id::CtxGetCurrent>(&current);
  frame.session().make_current(&context);
  for (const auto& action : tasks.at_end) action();
  frame.plumbing().call<Id::CtxSynchronize>();
  context.scratch.download();
  for (const auto& action : tasks.when_idle) action();
  frame.gates().forget_released();
  context.empty();
  frame.plumbing().call<Id::CtxSetCurrent>(current);
}

bool may_change_context(std::string_view name) {
  return contains({"cuCtxCreate", "cuCtxDestroy", "cuCtxSetCurrent", "cuCtxPushCurrent",
                   "cuCtxPopCurrent", "cuDevicePrimaryCtxReset", "cuDevicePrimaryCtxRelease",
                   "cuDevicePrimaryCtxRetain", "cuGreenCtxDestroy"},
                  name);
}

// Whether the driver is done with what a pointer leads to when the call returns. A linker keeps the
// values of its options, and a library may keep its code.
bool is_let_go(std::string_view function, const api::Field& parameter) {
  using enum api::Shape;
  const api::Meaning* meaning = api::row_of(parameter).meaning;
  if (meaning == nullptr) return false;
  if (meaning->shape == Memory)
    return function.starts_with("cuMemcpy") && !function.ends_with("Async");
  return meaning->shape == One || meaning->shape == Bytes || meaning->shape == Text ||
         (meaning->shape == List && meaning->access != api::Access::Both);
}

void empty_context_stack(const driver::Api& cu) {
  CUcontext top = nullptr;
  for (std::size_t depth = 0; depth < script::limits::expanded_lines; ++depth) {
    if (cu.attempt<Id::CtxGetCurrent>(&top) != CUDA_SUCCESS || top == nullptr) return;
    if (cu.attempt<Id::CtxPopCurrent_v2>(&top) != CUDA_SUCCESS) return;
  }
}

// What a call takes out of a module or a library goes when that is unloaded.
void note_parts(Frame& frame, const Term& call, const void* const* arguments) {
  for (std::size_t i = 0; i < call.parts.size(); ++i) {
    const api::Type& whole = *call.parts[i].slot;
    if (whole.name != "CUmodule" && whole.name != "CUlibrary") continue;
    for (const Term& part : call.parts) {
      if (part.form == Term::Form::NewVariable && part.type->element->kind == api::Kind::Handle)
        frame.variables().get(part.name).part_of = whole.load(arguments[i]);
    }
  }
}

void note_undone(Frame& frame, const Term& call, const void* const* arguments) {
  const std::string_view name = api::function(call.function()).base;
  const std::optional<api::Undoing> undoing = api::undoing(call.function());
  if (!undoing || name == "cuCtxDisablePeerAccess") return;
  const api::Type& type = *call.parts[undoing->parameter].slot;
  const std::uint64_t gone = type.load(arguments[undoing->parameter]);
  // The driver has given it out twice, and the case has every right to the other one.
  if (frame.ledger().owns(gone)) return;
  if (type.kind == api::Kind::Handle) frame.variables().mark_destroyed(type, gone);
  if (name == "cuMemFree" || name == "cuMemFreeHost") frame.variables().mark_freed(gone);
}

}  // namespace

void make_plain_call(Frame& frame, const Term& call) {
  const Id id = call.function();
  const std::string_view name = api::function(id).base;
  Evaluation evaluation(frame, driver::symbol_of(id, frame.cu().family()));
  std::vector<const void*> arguments;
  std::list<Value> storage;
  const std::span<const api::Field> parameters = api::parameters(id);
  for (const Term& part : call.parts) {
    std::uint8_t* at = storage.emplace_back(*part.slot).bytes().data();
    if (arguments.size() < parameters.size() && is_let_go(name, parameters[arguments.size()]))
      evaluation.only_during_call(part);
    evaluation.write(part, *part.slot, at);
    arguments.push_back(at);
  }
  refuse_overruns(frame, evaluation, id, arguments.data());
  evaluation.name_new_variables();
  note_parts(frame, call, arguments.data());
  {
    const log::Aside aside;
    plan_restoration(frame, id, arguments.data());
  }
  Context* ending = context_ended_by(frame, id, arguments.data());
  if (ending != nullptr) settle(frame, *ending);

  const CUresult result = frame.cu().invoke(id, arguments.data());
  // No attribute says whether a platform has checkpoints.
  if (result == CUDA_ERROR_NOT_SUPPORTED && name.starts_with("cuCheckpoint"))
    throw driver::Unsupported("the driver makes no checkpoints here");
  if (result == CUDA_SUCCESS) {
    frame.ledger().note(id, arguments.data(), frame.context_or_null());
    if (ending != nullptr) ending->lifetime.end();
    note_undone(frame, call, arguments.data());
    if ((name == "cuCtxCreate" || name == "cuCtxPushCurrent") &&
        frame.ledger().is_first_change("the stack of contexts")) {
      frame.ledger().restore(
          nullptr, [&cu = frame.plumbing()] { empty_context_stack(cu); }, true);
    }
    // A primary context that has ended may stay current, and still name its device.
    if (ending != nullptr && ending == frame.context_or_null() && name.starts_with("cuDevice")) {
      frame.leave_context();
    } else if (may_change_context(name)) {
      frame.follow_current_context();
    }
  }
  evaluation.after_call(result);
  frame.cu().check(id, result);
}

}  // namespace cuconform::exec

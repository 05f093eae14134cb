#include "exec/state/session.hpp"

#include <algorithm>

#include "support/files.hpp"

namespace cuconform::exec {

using driver::Id;

Session::Session(const Options& chosen)
    : options(chosen),
      library(chosen.driver, chosen.linked),
      plumbing(library, driver::Family::Plain, driver::Lookup::Dlsym, "lookup=dlsym args=params") {}

void Session::find_devices() {
  const std::lock_guard lock(mutex_);
  if (device_ != nullptr) return;
  devices_ = driver::start_driver(plumbing);
  device_ = &driver::choose_device(devices_, options.device);
  if (device_->is_reference()) library.expect_lacks();
}

void Session::start() {
  const std::lock_guard lock(mutex_);
  find_devices();
  retained_.try_emplace(device_->handle, plumbing, *device_);
}

CUcontext Session::create(const driver::Device& on, std::string_view kind) {
  if (kind == "primary") {
    return retained_.try_emplace(on.handle, plumbing, on).first->second.get();
  }
  driver::OwnedContext made(plumbing);
  driver::Lifetime::current() = {};
  try {
    made.make<Id::CtxCreate_v2>(0U, on.handle);
  } catch (const driver::CallFailed&) {
    if (!on.is_exclusive(plumbing)) throw;
    throw driver::Unsupported("in exclusive-process mode the device refuses a second context");
  }
  // Creating pushed it, and `context none` must not uncover another context beneath.
  plumbing.call<Id::CtxSetCurrent>(nullptr);
  return made_.emplace_back(std::move(made)).get();
}

Context& Session::enter(const driver::Device& on, std::string_view kind) {
  const std::lock_guard lock(mutex_);
  start();
  Context* found = nullptr;
  bool was_reset = false;
  for (Context& context : contexts_) {
    if (context.kind != kind || &context.device != &on) continue;
    was_reset = context.lifetime.is_over();
    if (!was_reset) found = &context;
  }
  if (found == nullptr) {
    // Retaining is what starts a primary context anew.
    const auto earlier =
        was_reset ? retained_.extract(on.handle) : decltype(retained_)::node_type();
    CUcontext handle = create(on, kind);
    found = find(handle);
    if (found == nullptr) found = &contexts_.emplace_back(plumbing, on, handle);
    found->kind = kind;
  }
  make_current(found);
  return *found;
}

Context& Session::adopt(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  if (Context* known = find(handle)) return *known;
  find_devices();
  CUdevice on = device_->handle;
  plumbing.call<Id::CtxGetDevice>(&on);
  const auto device = std::ranges::find(devices_, on, &driver::Device::handle);
  if (device == devices_.end()) {
    throw driver::Failure(text("cuCtxGetDevice gave {}, which is no device", on), "cuCtxGetDevice");
  }
  return contexts_.emplace_back(plumbing, *device, handle);
}

Context* Session::find(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  for (Context& context : contexts_) {
    if (context.handle == handle && !context.lifetime.is_over()) return &context;
  }
  return nullptr;
}

Context* Session::find_primary(CUdevice of) {
  const std::lock_guard lock(mutex_);
  const auto found = retained_.find(of);
  return found == retained_.end() ? nullptr : find(found->second.get());
}

void Session::make_current(const Context* context) const {
  plumbing.call<Id::CtxSetCurrent>(context != nullptr ? context->handle : nullptr);
  driver::Lifetime::current() = context != nullptr ? context->lifetime : driver::Lifetime();
}

bool Session::keeps(CUcontext handle) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(contexts_, [&](const Context& known) {
    return !known.kind.empty() && known.handle == handle;
  });
}

std::string Session::own_ptx(const std::string& file) const {
  const std::string relative = text("harness/{}.ptx", file);
  if (const auto path = find_file(relative, options.ptx_folders)) return *path;
  throw driver::Unusable("missing",
                         text("cannot find {}. Name the suite's ptx folder with --ptx", relative));
}

CUfunction Session::own_kernel(Context& context, const std::string& file, const std::string& name) {
  const std::lock_guard lock(mutex_);
  script::ModuleRef& source = own_modules_[file];
  if (!source) {
    const std::string path = own_ptx(file);
    source = script::scan_module(path, read_text(path, script::limits::ptx_bytes), {});
  }
  return context.modules.get(plumbing, context.device, source, "ptx").function(name);
}

void Session::forget_variant() {
  // These go first, since one may be a primary context that is about to be released.
  std::erase_if(contexts_, [](const Context& known) { return known.kind.empty(); });
  // A primary context that the case reset is started again, so that the next variant finds it.
  for (Context& context : contexts_) {
    const CUdevice device = context.device.handle;
    if (context.kind == "primary" && find_primary(device) == nullptr) retained_.erase(device);
  }
  std::erase_if(contexts_, [](const Context& known) { return known.lifetime.is_over(); });
}

void Session::forget_case() {
  for (Context& context : contexts_) {
    try {
      make_current(&context);
    } catch (const std::runtime_error&) {
      // The next variant meets the same error, and reports it.
    }
    context.modules.forget_case();
  }
}

driver::Clock::duration Session::scaled(driver::Clock::duration duration) const {
  return std::chrono::duration_cast<driver::Clock::duration>(duration * options.time_scale);
}

}  // namespace cuconform::exec

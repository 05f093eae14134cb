// What one runner process keeps from case to case: the driver, its contexts and what is in them.
#pragma once

#include <list>
#include <optional>

#include "exec/resources/child.hpp"
#include "exec/state/context.hpp"

namespace cuconform::exec {

struct Options {
  std::string driver = "libcuda.so.1";
  std::string device = "0";
  int peer = -1;  // the ordinal of a second device
  Words ptx_folders;
  double time_scale = 1;
  bool linked = false;
};

// What a trial gate showed about this driver.
struct GateTrial {
  bool launches_block = false;
  bool mapped_memory_is_live = false;  // for a running kernel, and as soon as a wait returns
  bool streams_overlap = false;
};

class Session {
 public:
  // Opens the library, and no more: some cases look at a driver before cuInit.
  explicit Session(const Options& options);

  // Calls cuInit and chooses the device.
  void find_devices();
  // Also retains the device's primary context.
  void start();
  // `kind` is "primary" or "created". Leaves that context current.
  Context& enter(const driver::Device& on, std::string_view kind);
  // For a context that a case made, and that is current.
  Context& adopt(CUcontext handle);
  // Null for one that has ended, or that the runner has never met.
  Context* find(CUcontext handle);
  Context* find_primary(CUdevice of);
  // Makes it current on the calling thread. Null leaves none current.
  void make_current(const Context* context) const;
  [[nodiscard]] bool keeps(CUcontext handle) const;
  [[nodiscard]] const driver::Device& device() const { return *device_; }
  [[nodiscard]] const std::vector<driver::Device>& devices() const { return devices_; }

  // The path of ptx/harness/FILE.ptx. Throws Unusable.
  [[nodiscard]] std::string own_ptx(const std::string& file) const;
  // One of the runner's own kernels, from ptx/harness/FILE.ptx, in the current context.
  CUfunction own_kernel(Context& context, const std::string& file, const std::string& name);
  void forget_variant();
  void forget_case();

  // A duration stretched by --timeout-scale.
  [[nodiscard]] driver::Clock::duration scaled(driver::Clock::duration duration) const;

  const Options options;
  driver::Library library;
  // For the runner's own needs. It is the most ordinary variant, so that a fault in another one is
  // met in the case's statements and not in the set-up.
  const driver::Api plumbing;
  std::optional<GateTrial> gate_trial;
  // Kept from variant to variant as this process is, since starting a driver is slow.
  std::unique_ptr<Child> second_process;

 private:
  CUcontext create(const driver::Device& on, std::string_view kind);

  std::vector<driver::Device> devices_;
  const driver::Device* device_ = nullptr;
  mutable std::recursive_mutex mutex_;
  std::map<std::string, script::ModuleRef> own_modules_;
  std::map<CUdevice, driver::PrimaryContext> retained_;
  std::list<driver::OwnedContext> made_;
  std::list<Context> contexts_;
};

}  // namespace cuconform::exec

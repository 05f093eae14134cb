// Faults in how a program finds its entry points.
#include "faults/fault.hpp"

namespace faults {
namespace {

// The parameters of cuGetProcAddress.
enum : std::size_t { Name, Found, Version, Flags, Status };

// Strikes if the changed question gets another answer.
Act asking_instead(const std::function<void(Call&)>& change) {
  return [change](Call& call) {
    const CUresult result = call.forward();
    if (call.words[Found] == 0) return result;
    const void* right = *call.get<void**>(Found);
    change(call);
    const CUresult changed = call.forward();
    if (changed != result || *call.get<void**>(Found) != right) strike_lastingly();
    return changed;
  };
}

int driver_version() {
  int version = 0;
  real<Id::DriverGetVersion>(&version);
  return version;
}

bool is_uninitialized(Call& /*call*/) {
  int count = 0;
  return real<Id::DeviceGetCount>(&count) == CUDA_ERROR_NOT_INITIALIZED;
}

CUresult fail_on_a_miss(Call& call) {
  const CUresult result = call.forward();
  const bool missed = result == CUDA_SUCCESS && *call.get<void**>(Found) == nullptr;
  return missed && strike() ? CUDA_ERROR_NOT_FOUND : result;
}

bool asks_for_itself(Call& call) {
  return call.words[Name] != 0 && std::strcmp(call.get<const char*>(Name), "cuGetProcAddress") == 0;
}

FAULTS(add_lookup_faults) {
  const char* both = "cuGetProcAddress*";
  const char* second = "cuGetProcAddress_v2";
  // A program keeps what it has looked up, so it meets some of these without a lookup of its own.
  const auto kept = [](Fault fault) {
    fault.act = [act = fault.act, calls = fault.calls](Call& call) {
      return call.id == calls.front() || call.id == calls.back() ? act(call) : call.forward();
    };
    fault.calls = every_function();
    return lasting_fault(fault);
  };
  Fault missing{"twins-missing", "no per-thread symbol is exported", "entry.null.per_thread", "*",
                nullptr};
  missing.hides = [](const char* name) { return matches_any("*_ptsz *_ptds", name); };
  faults.add({
      lasting_fault(missing),
      {"twins-are-aliases", "each per-thread symbol is its legacy one",
       "entry.null.per_thread copy.sync.default_stream graph.capture.default_stream", "*",
       changing(use_legacy_twin)},
      {"legacy-symbols-are-twins", "each legacy symbol is its per-thread one",
       "entry.null.legacy copy.sync.default_stream order.legacy.shared", "*",
       changing([](Call& call) {
         return has_twin(call.id) && !std::exchange(call.twin, true) && call.handle() == nullptr;
       })},
      kept({"lookup-ignores-per-thread", "cuGetProcAddress always gives the legacy function",
            "entry.gpa.per_thread entry.null.per_thread", both, asking_instead([](Call& call) {
              if (call.words[Flags] == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
                call.words[Flags] = 0;
            })}),
      {"lookup-defaults-to-per-thread", "flags 0 give the per-thread function", "entry.gpa.legacy",
       both, asking_instead([](Call& call) {
         if (call.words[Flags] == 0)
           call.words[Flags] = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
       })},
      kept({"lookup-ignores-version",
            "cuGetProcAddress gives the revision of CUDA 12.0 for any later one",
            "entry.gpa.version", both, asking_instead([](Call& call) {
              Call older = call;
              older.set(Version, 12000);
              const int version = call.get<int>(Version);
              // Only where the parameters agree closely enough for the call to survive.
              const bool harmless =
                  call.words[Name] != 0 &&
                  matches_any("cuCtxSynchronize cuCtxGetDevice", call.get<const char*>(Name));
              if (harmless && version > 12000 && version <= driver_version()) call = older;
            })}),
      {"lookup-accepts-future-version", "a version above the driver's is taken for the driver's",
       "entry.gpa.future", both, asking_instead([](Call& call) {
         call.set(Version, std::min(call.get<int>(Version), driver_version()));
       })},
      {"lookup-miss-is-an-error", "an unknown name gives NOT_FOUND", "entry.gpa.missing", second,
       fail_on_a_miss},
      {"lookup-misses-itself", "cuGetProcAddress does not find itself", "entry.gpa.*", both,
       answering(CUDA_ERROR_NOT_FOUND, asks_for_itself)},
      {"lookup-needs-a-status", "cuGetProcAddress refuses a null status", "entry.gpa.*", second,
       answering(CUDA_ERROR_INVALID_VALUE, [](Call& call) { return call.words[Status] == 0; })},
      with_effect(Effect::Legal,
                  {"lookup-needs-init", "cuGetProcAddress fails before cuInit", "entry.gpa.corners",
                   both, answering(CUDA_ERROR_NOT_INITIALIZED, is_uninitialized)}),
  });
}

}  // namespace
}  // namespace faults

// Chooses the fault when the library is loaded, hands it its calls, and reports what it did.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "faults/fault.hpp"

namespace faults {
namespace {

// Shared through CUCONFORM_FAULT_COUNTS, where it survives a crash.
struct Counts {
  // Set from outside, to switch a fault on in a process that has none: its line in the list.
  std::atomic<std::uint64_t> switched_on;
  std::atomic<std::uint64_t> strikes;
  std::atomic<std::uint64_t> lasting_strikes;
  std::array<std::atomic<std::uint64_t>, api::function_count> calls;
  // These two are only counted when there is no fault.
  std::array<std::atomic<std::uint64_t>, api::function_count> failures;
  std::array<std::atomic<std::uint64_t>, 512> occasions;
};

using Adders = std::vector<void (*)(Faults&)>;

Counts private_counts;
Counts* counts = &private_counts;
const Fault* chosen = nullptr;  // never destroyed, as calls may come during exit

// Each of these also comes in a form that strikes one time in a hundred.
constexpr const char* also_rare =
    "corrupts-last:* ignores-stream:cuLaunchKernel ignores-stream:cuMemcpyDtoHAsync_v2 "
    "twin-is-legacy:cuLaunchKernel twin-is-legacy:cuMemcpyDtoH_v2 does-nothing:cuLaunchKernel "
    "does-nothing:cuMemsetD32Async does-nothing:cuStreamWaitEvent does-nothing:cuGraphLaunch "
    "does-nothing:cuLaunchHostFunc returns-early:cu*Synchronize returns-early:cu*Query "
    "async-copy-unordered slow:cuLaunchKernel leaks-descriptor:cuLaunchKernel";

[[noreturn]] void refuse(const std::string& reason) {
  (void)std::fprintf(stderr, "cuconform faults: %s\n", reason.c_str());
  _exit(2);
}

Faults make_every_fault() {
  Faults faults;
  for (const auto add : lasting<Adders>()) add(faults);
  for (std::size_t index = 0, common = faults.size(); index < common; ++index) {
    if (!matches_any(also_rare, faults[index].name.c_str())) continue;
    Fault rare = faults[index];
    rare.name = "rarely:" + rare.name;
    rare.summary = "one time in a hundred: " + rare.summary;
    rare.one_in = 100;
    faults.push_back(std::move(rare));
  }
  return faults;
}

const Faults& every_fault() {
  static const Faults* const faults = new Faults(make_every_fault());
  return *faults;
}

const Fault* active_fault() {
  const std::uint64_t line = counts->switched_on;
  return chosen != nullptr || line == 0 ? chosen : &every_fault().at(line - 1);
}

// The one that the reference needs in order to show the fault.
const char* personality_for(const Fault& fault) {
  if (fault.needs_weak_memory) return "weak";
  return fault.needs_reuse ? "reuse" : "";
}

// A line of the functions and occasions in the order of their counts, then a line for each fault.
void write_list(const char* path) {
  constexpr std::array effects{"violation", "fatal", "legal", "costly", "unknown"};
  const auto names = [](const Ids& ids) {
    std::string line;
    for (const Id id : ids) line.append(symbol(id)).append(" ");
    return line;
  };
  std::string text = names(every_function());
  for (const Id id : every_function()) text += failure_occasion(id) + " ";
  for (const std::string& occasion : argument_occasions()) text += occasion + " ";
  text += "\n";
  for (const Fault& fault : every_fault()) {
    text += fault.name + "\t" + fault.summary + "\t" + fault.rules + "\t" +
            (fault.occasion.empty() ? names(fault.calls) : fault.occasion) + "\t" +
            effects.at(static_cast<std::size_t>(fault.effect)) + "\t" + personality_for(fault) +
            "\t" + (fault.lasts ? "lasts" : "") + "\n";
  }
  std::FILE* file = std::fopen(path, "we");
  if (file == nullptr || std::fputs(text.c_str(), file) < 0 || std::fclose(file) != 0) {
    refuse(std::string("cannot write ") + path);
  }
}

void share_counts(const char* path) {
  const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* mapped = file >= 0 && posix_fallocate(file, 0, sizeof(Counts)) == 0
                     ? mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  if (mapped == MAP_FAILED) refuse(std::string("cannot write ") + path);
  close(file);
  counts = static_cast<Counts*>(mapped);
}

Fault fault_named(const std::string& name) {
  if (std::optional<Fault> broken = broken_driver(name)) return *broken;
  for (const Fault& fault : every_fault()) {
    if (fault.name == name) return fault;
  }
  refuse("there is no fault named '" + name + "'; see 'cuconform mutate --list'");
}

const char* setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

CUresult dispatch(Call call) {
  ++counts->calls[static_cast<std::size_t>(call.id)];
  const Fault* fault = active_fault();
  if (fault == nullptr) {
    for (const std::size_t occasion : argument_occasions_in(call)) ++counts->occasions.at(occasion);
    const CUresult result = call.forward();
    if (is_error(result)) ++counts->failures[static_cast<std::size_t>(call.id)];
    return result;
  }
  const bool is_its =
      fault->sees_every_call || std::count(fault->calls.begin(), fault->calls.end(), call.id) != 0;
  return is_its && fault->act ? fault->act(call) : call.forward();
}

__attribute__((constructor)) void start() {
  if (const char* path = setting("CUCONFORM_FAULT_LIST")) write_list(path);
  if (const char* path = setting("CUCONFORM_FAULT_COUNTS")) share_counts(path);
  const char* driver = setting("CUCONFORM_FAULT_DRIVER");
  if (!cuconform::layer::open_wrapped(driver != nullptr ? driver : "libcuda.so.1"))
    refuse(std::string("cannot load the driver to wrap: ") + dlerror());
  if (const char* name = setting("CUCONFORM_FAULT")) {
    chosen = new Fault(fault_named(name));
  }
}

}  // namespace

void enlist(void (*add)(Faults&)) { lasting<Adders>().push_back(add); }

bool strike() {
  static std::atomic<unsigned> chances = 0;
  const Fault* fault = active_fault();
  if (fault == nullptr || ++chances % fault->one_in != 0) return false;
  ++counts->strikes;
  return true;
}

bool is_chosen(const char* pattern) {
  return chosen != nullptr && matches_any(pattern, chosen->name.c_str());
}

bool strike_lastingly() {
  ++counts->lasting_strikes;
  return strike();
}

std::string failure_occasion(Id id) { return std::string("failing-") + symbol(id); }

}  // namespace faults

CUresult cuconform::layer::intercept(const Call& call) { return faults::dispatch({call}); }

bool cuconform::layer::hides(Id id, bool twin) {
  using faults::chosen;
  return chosen != nullptr && chosen->hides && chosen->hides(faults::symbol(id, twin)) &&
         faults::strike();
}

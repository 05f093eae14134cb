#include "runner/events.hpp"

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "exec/kernel/launch.hpp"
#include "exec/process/exchange.hpp"
#include "log/views/program.hpp"

namespace cuconform::exec {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Narrowing, axis, values, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PackedLaunch::Field, name, offset, size, padding)
}  // namespace cuconform::exec

namespace cuconform::runner {
namespace {

using driver::Id;
using nlohmann::json;

// For facts that a partial driver may be unable to give.
json if_known(const std::function<json()>& ask) {
  try {
    return ask();
  } catch (const std::runtime_error&) {
    return nullptr;
  }
}

void note_entry_points(const driver::Library& library, json& event) {
  for (std::size_t index = 0; index < api::function_count; ++index) {
    const auto id = static_cast<Id>(index);
    for (const auto family : {driver::Family::Plain, driver::Family::PerThread}) {
      if (family == driver::Family::PerThread && api::function(id).twin == nullptr) continue;
      const auto find = [&](driver::Lookup lookup, const char* name, void* at = nullptr) {
        if_known([&] { return (at = library.resolve(id, family, lookup)) != nullptr; });
        if (at != nullptr)
          event["served_by"][driver::symbol_of(id, family)][name] = driver::library_holding(at);
        return at;
      };
      const void* exported = find(driver::Lookup::Dlsym, "dlsym");
      const void* asked = find(driver::Lookup::GetProc, "getproc");
      if (exported != nullptr && asked != exported) event["lookups_differ"] = true;
    }
  }
}

const char* mode_name(const json& mode) {
  if (mode == int{CU_COMPUTEMODE_DEFAULT}) return "default";
  if (mode == int{CU_COMPUTEMODE_EXCLUSIVE_PROCESS}) return "exclusive-process";
  return mode == int{CU_COMPUTEMODE_PROHIBITED} ? "prohibited" : "";
}

json launch_json(const exec::PackedLaunch& launch) {
  return {{"kernel", launch.kernel},
          {"size", launch.bytes.size()},
          {"bytes", hex(launch.bytes)},
          {"fields", launch.fields},
          {"wrong", launch.wrong}};
}

}  // namespace

json description_event(const exec::Case& test, bool with_ptx) {
  json event{{"event", "description"}, {"isolated", test.isolated}, {"narrowed", test.narrowed}};
  event["reusable"] = test.reusable;
  for (const exec::Setting& setting : exec::matrix()) {
    event["matrix"].push_back({{"axes", setting.axes}, {"prefixes", setting.prefixes}});
  }
  std::set<std::string> files;
  std::set<std::string> written;
  for (const script::Program& program : test.programs) {
    event["programs"].push_back(
        {{"axes", program.choice.axes}, {"defines", program.choice.defines}});
    files.insert(program.data_files.begin(), program.data_files.end());
    for (const script::ModuleRef& module : program.modules) {
      if (!module->path.empty()) files.insert(module->path);
      if (module->path.empty() && with_ptx) written.insert(module->text);
    }
  }
  for (const exec::Variant& variant : test.variants)
    event["variants"].push_back({variant.program, variant.setting});
  event["alike"] = test.alike;
  event["files"] = files;
  event["devices"] = test.devices;
  event["timed"] = test.timed;
  for (const exec::Route& route : exec::routes()) {
    event["routes"][std::string(route.name)] = {{"extra", route.takes_extra},
                                                {"attributes", route.takes_attributes},
                                                {"attribute_list", route.takes_attribute_list},
                                                {"one_call", route.is_one_call}};
  }
  if (with_ptx) event["ptx"] = written;
  return event;
}

json driver_event(exec::Session& session) {
  session.start();
  const driver::Api& cu = session.plumbing;
  const driver::Device& device = session.device();
  // Makes the driver load its compiler, so that the list of libraries shows which one it is.
  if_known([&] {
    return session.own_kernel(session.enter(device, "primary"), "mark", "mark") != nullptr;
  });

  json event{{"event", "driver"},
             {"path", session.library.path()},
             {"api_version", session.library.version()},
             {"reference", device.is_reference()}};
  note_entry_points(session.library, event);
  event["libraries"] = driver::loaded_libraries();
  const std::set<std::string> exports = driver::exported_symbols(session.library);
  event["exports"] = exports;
  const auto note_lack = [&](const char* symbol, int since) {
    if (symbol != nullptr && since <= session.library.version() && !exports.contains(symbol))
      event["lacks"].push_back(symbol);
  };
  for (const api::Function& each : api::functions) note_lack(each.symbol, each.version);
  for (const api::Function& each : api::functions) note_lack(each.twin, each.twin_version);
  event["revisions"] = driver::current_revisions(session.library, exports);
  event["lazy_loading"] = if_known([&] {
    CUmoduleLoadingMode mode{};
    cu.call<Id::ModuleGetLoadingMode>(&mode);
    return mode == CU_MODULE_LAZY_LOADING;
  });
  for (const driver::Device& each : session.devices()) {
    event["devices"].push_back({{"name", each.name}, {"uuid", each.uuid}});
  }
  const auto or_zero = [](const json& known) { return known.is_null() ? json(0) : known; };
  const auto attribute = [&](CUdevice_attribute which) {
    return if_known([&] { return device.attribute(cu, which); });
  };
  const json mps = attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
  event["gpu"] = {
      {"ordinal", device.ordinal},
      {"mig", device.is_mig_slice},
      {"mps", !mps.is_null() && mps != 0},
      {"compute_mode", mode_name(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE))},
      {"name", device.name},
      {"uuid", device.uuid},
      {"sm", or_zero(if_known([&] { return device.architecture(cu); }))},
      {"multiprocessors", or_zero(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT))}};
  return event;
}

json program_event(const std::string& path) try {
  std::ifstream first(path, std::ios::binary);
  std::ifstream second(exec::second_log(path), std::ios::binary);
  std::optional<log::Reader> other;
  if (second) other.emplace(second);
  const log::Program program = log::program_of(log::Reader(first), other ? &*other : nullptr);
  const auto step_json = [](const log::Step& step) {
    return json{{"code", step.code},
                {"line", step.line},
                {"what", step.what},
                {"says", step.says ? json(*step.says) : json()},
                {"as_before", step.as_before}};
  };
  json event{{"event", "program"}, {"refusal", program.refusal}};
  for (const auto& [name, type, definition, is_in_loop] : program.symbols)
    event["symbols"].push_back({{"name", name}, {"type", type}, {"definition", definition}});
  for (const log::Step& step : program.steps) event["steps"].push_back(step_json(step));
  if (program.failed) event["failed"] = step_json(*program.failed);
  return event;
} catch (const log::BadLog& bad) {
  return {{"event", "program"}, {"refusal", text("its log cannot be read: {}", bad.what())}};
}

json variant_event(std::size_t index, const exec::VariantResult& outcome) {
  json event{{"event", "variant"}, {"index", index}, {"lines", json::array()}};
  for (std::size_t line = 0; line < outcome.transcript.size(); ++line) {
    const exec::Said& said = outcome.transcript[line];
    event["lines"].push_back(said.text);
    if (said.patient) event["patient"].push_back(line);
    if (!said.answers.empty())
      event["undecided"].push_back({{"line", line}, {"answers", said.answers}});
  }
  for (const exec::Observation& seen : outcome.observations) {
    const std::string value = join({seen.values.begin(), seen.values.end()}, " | ");
    event["observations"].push_back({{"name", seen.name}, {"value", value}, {"racy", seen.racy}});
  }
  for (const auto& [name, kind, value, unit, better, calls, pace] : outcome.figures) {
    event["figures"].push_back({{"name", name},
                                {"kind", kind},
                                {"samples", json::array({std::round(value * 10) / 10})},
                                {"paces", json::array({std::lround(pace)})},
                                {"unit", unit},
                                {"better", better},
                                {"calls", calls}});
  }
  if (const auto& error = outcome.error) {
    event["error"] = *error;
    if (!error->missing.empty())
      event["error"].update({{"missing", error->missing}, {"version", error->version}});
    if (!error->verdict.empty()) event["error"]["verdict"] = error->verdict;
  }
  if (outcome.mistake) event["mistake"] = *outcome.mistake;
  if (!outcome.unsupported.empty()) event["unsupported"] = outcome.unsupported;
  if (!outcome.inconclusive.empty()) event["inconclusive"] = outcome.inconclusive;
  if (!outcome.avoided.empty()) event["avoided"] = outcome.avoided;
  if (outcome.abandoned) event["abandoned"] = true;
  if (outcome.restart) event["restart"] = true;
  if (!outcome.trace.empty()) event["trace"] = outcome.trace;
  for (const exec::PackedLaunch& launch : outcome.launches)
    event["arguments"].push_back(launch_json(launch));
  return event;
}

}  // namespace cuconform::runner

// A log's calls as JSON, from which tools/cuconform/skeleton makes a case.
#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "log/file.hpp"
#include "runner/print.hpp"
#include "support/text.hpp"

namespace cuconform::runner {
namespace {

// CUDA's runtime asks these a dozen times for each launch.
constexpr std::array chatter{"cuCtxGet", "cuDevicePrimaryCtxGet", "cuGetProcAddress"};
constexpr std::size_t most_chatter = 64;

std::string name_in_cases(api::Id id) {
  const api::Function& row = api::function(id);
  if (api::find_function(row.base) == id) return row.base;
  return api::find_function(row.symbol) == id ? row.symbol : text("{}_v1", row.base);
}

const char* kind_of(const api::Type& type) {
  if (type.kind == api::Kind::Struct) return "struct";
  if (type.kind == api::Kind::Array) return "array";
  if (type.kind == api::Kind::Function) return "function";
  if (type.is_address()) return "address";
  return log::is_handle(type) ? "handle" : "number";
}

std::string number_in_cases(const log::Value& value) {
  const api::Type& type = *value.type;
  if (const std::string_view name = type.enumerator(value.bits); !name.empty()) {
    const std::string_view ending = name.substr(type.shared_prefix());
    return std::string(ending.empty() || ending[0] <= '9' ? name : ending);
  }
  if (type.kind == api::Kind::Float && type.size == sizeof(float))
    return text("{:f}", std::bit_cast<float>(static_cast<std::uint32_t>(value.bits)));
  return std::to_string(static_cast<std::int64_t>(value.bits));
}

nlohmann::json json_of(const std::vector<log::Value>& values) {
  constexpr std::array accesses{"", "in", "out", "both"};
  constexpr std::array shapes{"one",  "list",      "bytes", "text",   "text",
                              "code", "arguments", "extra", "memory", "opaque"};
  nlohmann::json all = nlohmann::json::array();
  for (const log::Value& value : values) {
    if (value.op != log::Op::None) continue;
    const bool is_kernels =
        value.shape == api::Shape::Arguments || value.shape == api::Shape::Extra;
    std::uint64_t setting = 0;
    if (value.shape == api::Shape::Bytes && value.data.size() <= sizeof setting)
      std::memcpy(&setting, value.data.data(), value.data.size());
    all.push_back(nlohmann::json::array(
        {value.field != nullptr ? value.field->name : "", value.type->name, kind_of(*value.type),
         value.bits,
         value.shape == api::Shape::Bytes ? std::to_string(setting) : number_in_cases(value),
         accesses.at(static_cast<std::size_t>(value.access)),
         shapes.at(static_cast<std::size_t>(value.shape)), value.length,
         is_kernels ? nlohmann::json::array() : json_of(value.parts)}));
  }
  return all;
}

}  // namespace

int print_calls(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  log::Reader reader(file);
  std::map<api::Id, std::size_t> counts;
  while (const std::optional<log::Entry> entry = reader.next()) {
    const auto* call = std::get_if<log::Call>(&*entry);
    if (call == nullptr) continue;
    const std::string_view name = api::function(call->function).base;
    if (++counts[call->function] > most_chatter &&
        std::ranges::any_of(chatter, [&](const char* start) { return name.starts_with(start); })) {
      continue;
    }
    std::cout << nlohmann::json::array({name_in_cases(call->function), call->thread,
                                        call->per_thread, call->is_aside,
                                        call->result ? api::result_name(*call->result) : "",
                                        json_of(call->arguments), json_of(call->results)})
              << '\n';
  }
  return reader.is_cut() ? 1 : 0;
}

int print_parameters() {
  for (std::size_t row = 0; row < api::function_count; ++row) {
    Words words{name_in_cases(static_cast<api::Id>(row))};
    for (const api::Field& each : api::parameters(static_cast<api::Id>(row)))
      words.emplace_back(each.name);
    std::cout << join(words, " ") << '\n';
  }
  return 0;
}

}  // namespace cuconform::runner

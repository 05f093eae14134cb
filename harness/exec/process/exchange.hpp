// What the two processes of a variant tell each other. They take turns, so only one runs
// statements.
#pragma once

#include <nlohmann/json.hpp>

#include "exec/state/frame.hpp"

namespace cuconform::exec {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Options, driver, device, ptx_folders, time_scale, linked)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, variant, patience, trace, peer, log)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Said, text, patient, answers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Observation, name, values, racy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VariantResult::Error, message, line, call, code)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VariantResult::Mistake, message, line)

// The `process` statements of a program, in the order written.
std::vector<const Statement*> process_blocks(const script::Program& program);

// Where the second process writes its log, if the first does.
inline std::string second_log(const std::string& first) {
  return first.empty() ? "" : first + ".second";
}

// Lasts for one variant.
class Exchange {
 public:
  explicit Exchange(const Line& line) : line_(line) {}

  void send(const json& message) const { line_.send(json::to_cbor(message), {}); }
  // Hands over the turn, with the variables that mean something over there, and the gates' state.
  void pass_turn(json message, const Frame& frame);
  // Nothing once the other process has gone.
  std::optional<json> receive();
  void take_turn(const json& message, const Frame& frame);

 private:
  const Line& line_;
  std::set<const Value*> shared_files_;
  std::vector<FileDescriptor> files_;
  std::size_t files_taken_ = 0;
};

}  // namespace cuconform::exec

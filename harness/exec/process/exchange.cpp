#include "exec/process/exchange.hpp"

#include <fcntl.h>

#include "script/value_types.hpp"

namespace cuconform::exec {

std::vector<const Statement*> process_blocks(const script::Program& program) {
  std::vector<const Statement*> blocks;
  script::walk(program.statements, [&](const Statement& statement) {
    if (statement.verb == "process") blocks.push_back(&statement);
  });
  return blocks;
}

void Exchange::pass_turn(json message, const Frame& frame) {
  std::vector<int> files;
  message["variables"] = json::array();
  for (const auto& [name, value] : frame.variables().all()) {
    if (!script::crosses_processes(value->type)) continue;
    const bool is_file = value->type.name == "fd";
    if (is_file) value->stays = true;  // its address tells that it has been shared
    if (is_file && !shared_files_.insert(value).second) continue;
    if (log::is_exporting())
      log::note(Op::Gives, log::variable(value->type, value->bytes().data(), name));
    const int number = is_file ? static_cast<int>(value->type.load(value->bytes().data())) : -1;
    const bool is_open = fcntl(number, F_GETFD) >= 0;
    if (is_open) files.push_back(number);
    message["variables"].push_back(
        {{"name", name},
         {"type", value->type.name},
         {"origin", value->origin},
         {"origin_failed", value->origin_failed},
         {"file", is_open},
         {"bytes", json::binary({value->bytes().begin(), value->bytes().end()})}});
  }
  message["held"] = frame.gates().any_held_here();
  line_.send(json::to_cbor(message), files);
}

std::optional<json> Exchange::receive() {
  std::optional<Line::Message> message = line_.receive();
  if (!message) return std::nullopt;
  for (FileDescriptor& file : message->files) files_.push_back(std::move(file));
  return json::from_cbor(message->bytes);
}

void Exchange::take_turn(const json& message, const Frame& frame) {
  const std::map<std::string, Value*> known = frame.variables().all();
  for (const json& each : message.at("variables")) {
    const std::string name = each.at("name");
    const api::Type& type = script::value_type(each.at("type").get<std::string>());
    // In place where it can be, since a loop keeps the address of its counter.
    const auto old = known.find(name);
    Value& value = old != known.end() && &old->second->type == &type ? *old->second
                                                                     : frame.variables().make(type);
    value.origin = each.at("origin");
    value.origin_failed = each.at("origin_failed");
    std::ranges::copy(each.at("bytes").get_binary(), value.bytes().begin());
    if (type.name == "fd") {
      value.stays = true;
      shared_files_.insert(&value);
    }
    if (each.at("file").get<bool>()) {
      const int number = files_.at(files_taken_++).get();
      std::memcpy(value.bytes().data(), &number, sizeof number);
    }
    frame.variables().name(name, value);
    if (log::is_exporting()) log::note(Op::Takes, log::variable(type, value.bytes().data(), name));
  }
  frame.gates().held_elsewhere = message.at("held").get<bool>();
}

}  // namespace cuconform::exec

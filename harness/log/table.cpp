#include "log/table.hpp"

#include <algorithm>

#include "api/facts.hpp"
#include "api/reading.hpp"
#include "support/text.hpp"

namespace cuconform::log {
namespace {

using api::Id;
using api::Kind;

// These only say which context or device is in use. Any other result may be a new object that has
// been given the handle of one that has gone.
constexpr std::array reporters{Id::CtxGetCurrent,   Id::CtxPopCurrent_v2, Id::CtxGetDevice,
                               Id::CtxGetDevice_v2, Id::StreamGetCtx,     Id::StreamGetCtx_v2,
                               Id::StreamGetDevice};
constexpr std::array node_allocators{Id::GraphAddMemAllocNode, Id::GraphAddNode,
                                     Id::GraphAddNode_v2};
constexpr std::array context_enders{Id::CtxDestroy_v2, Id::DevicePrimaryCtxRelease_v2,
                                    Id::DevicePrimaryCtxReset_v2};

}  // namespace

void Table::learn(Id function, const Value& result, const std::string& name, const Visit& visit) {
  const Kind kind = result.type->kind;
  const bool is_list = kind == Kind::Array ? result.type->element->kind != Kind::Char
                                           : result.field != nullptr && result.followed &&
                                                 result.access == api::Access::Out &&
                                                 result.shape == api::Shape::List;
  for (std::size_t i = 0; (is_list || kind == Kind::Struct) && i < result.parts.size(); ++i) {
    const Value& part = result[i];
    if (is_list) learn(function, part, text("{}[{}]", name, i), visit);
    if (!is_list) learn(function, part, text("{}.{}", name, part.field->name), visit);
  }
  if (result.type->is_scalar() && !is_poison(result)) learn_scalar(function, result, name, visit);
}

void Table::learn_scalar(Id function, const Value& result, const std::string& name,
                         const Visit& visit) {
  const api::Type& type = *result.type;
  const api::Making* making = api::making(function);
  const bool is_memory = result.shape == api::Shape::Memory && result.length != 0;
  const std::uint64_t end = result.bits + (is_memory ? result.length : 1);
  const std::string* kept = nullptr;
  if (type.is_address()) {
    const bool is_made = making != nullptr || result.shape == api::Shape::Code ||
                         (is_memory && std::ranges::count(node_allocators, function) != 0);
    // A kernel's arguments are only lent, even in a struct that the call may write.
    const bool is_lent = result.shape == api::Shape::Arguments || result.shape == api::Shape::Extra;
    if (is_lent || !api::can_follow(result.bits)) return;
    if (is_made || memory(result.bits) == nullptr) add({name, result.bits, end, type.is_integer()});
    if (result.shape == api::Shape::Code) linked_ = result.bits;
  } else if (is_handle(type) && (result.bits != 0 || type.name == "CUdevice")) {
    if (std::ranges::count(reporters, function) != 0) kept = handle(&type, result.bits);
    if (kept == nullptr) handles_[{result.bits, type.name}] = name;
  }
  if (visit) visit(result, name, kept);

  if (making == nullptr || making->is_shared || !making->arguments.starts_with("*0") ||
      &type != api::parameters(function)[0].type->element || result.bits == 0) {
    return;
  }
  const auto next = live_.lower_bound({making->undoer, end});
  if (next != live_.begin() && std::prev(next)->first.first == making->undoer &&
      std::prev(next)->second > result.bits) {
    ambiguity = text("{} gave a {} that was still in use", making->maker, type.name);
  }
  live_[{making->undoer, result.bits}] = end;
}

void Table::retire(const Call& call) {
  const auto mark_gone = [this](std::uint64_t start) {
    if (const auto found = memory_.find(start); found != memory_.end())
      found->second.is_live = false;
  };
  if (std::ranges::count(context_enders, call.function) != 0) live_.clear();
  if (call.function == Id::LinkDestroy) mark_gone(linked_);
  if (const auto undoing = api::undoing(call.function)) {
    const Value& gone = call.arguments[undoing->parameter];
    if (live_.erase({undoing->undoer, gone.bits}) != 0 && gone.type->is_address())
      mark_gone(gone.bits);
  }
}

// What an older one has beyond the end of this one stays.
void Table::add(const Memory& memory) {
  if (memory.end <= memory.start) return;
  const auto last = memory_.lower_bound(memory.end);
  if (last != memory_.end() && last->second.end > memory.end)
    memory_.try_emplace(memory.end, last->second);
  memory_.erase(memory_.upper_bound(memory.end), memory_.upper_bound(memory.start));
  memory_[memory.start] = memory;
}

void Table::add_mapping(std::uint64_t host, std::uint64_t device, const std::string& name) {
  const auto found = memory_.find(host);
  if (found == memory_.end()) return;
  if (device == host) found->second.name_on_device = name;
  if (device != host) add({name, device, device + found->second.end - host, true});
}

const std::string* Table::handle(const api::Type* type, std::uint64_t bits) const {
  const auto found =
      type != nullptr ? handles_.find({bits, type->name}) : handles_.lower_bound({bits, ""});
  return found != handles_.end() && found->first.first == bits ? &found->second : nullptr;
}

const Table::Memory* Table::memory(std::uint64_t address) const {
  const auto found = memory_.lower_bound(address);
  return found != memory_.end() && address <= found->second.end ? &found->second : nullptr;
}

}  // namespace cuconform::log

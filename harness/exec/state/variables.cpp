#include "exec/state/variables.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "driver/errors.hpp"

namespace cuconform::exec {

// The margin takes a driver's write of a wider type than the case stated.
Value::Value(const api::Type& of)
    : type(of), storage_(of.size + std::max<std::size_t>(of.alignment, 16) + 16, script::poison) {
  const auto start = reinterpret_cast<std::uintptr_t>(storage_.data());
  data_ = &storage_[script::align_up(start, std::max<std::size_t>(of.alignment, 16)) - start];
}

bool is_poison(std::span<const std::uint8_t> bytes) {
  return bytes.size() >= 4 &&
         std::ranges::all_of(bytes, [](std::uint8_t byte) { return byte == script::poison; });
}

log::Value describe(const std::string& name, const Value& whole, const api::Type& type,
                    const std::uint8_t* part) {
  const std::uint8_t* start = whole.bytes().data();
  return log::term(log::Op::Read, log::read(type, part), log::variable(whole.type, start, name),
                   log::Address(part).bits - log::Address(start).bits);
}

void note_use(const std::string& name, const Value& whole, const api::Type& type,
              const std::uint8_t* part) {
  if (!log::is_exporting()) return;
  const bool is_name =
      (log::is_handle(type) || type.is_address()) && api::can_follow(type.load(part));
  if (is_name || type.kind == api::Kind::Struct)
    log::note(log::Op::Uses, describe(name, whole, type, part));
}

void require_owed(const std::string& name, const Value& whole) {
  if (whole.origin_failed)
    throw std::logic_error(text("'{}' has no value, since {} failed", name, whole.origin));
}

void require_written(const std::string& name, const Value& whole,
                     std::span<const std::uint8_t> part) {
  if (whole.origin.empty() || !is_poison(part)) return;
  require_owed(name, whole);
  const std::string complaint = text("{} did not write '{}'", whole.origin, name);
  const void* start = part.data();
  log::check(
      false,
      log::term(log::Op::IsWritten, log::read(api::type_named("void*"), &start), part.size()),
      complaint);
  throw driver::Failure(complaint, whole.origin);
}

Value& Variables::make_anew(const api::Type& type) {
  script::limits::require_keepable(kept_.size() + 1, "variables");
  script::limits::require_keepable(kept_bytes_ += type.size, "bytes in variables",
                                   script::limits::kept_bytes);
  auto made = std::make_unique<Value>(type);
  const auto start = reinterpret_cast<std::uint64_t>(made->bytes().data());
  return *(kept_[start] = std::move(made));
}

Value& Variables::make(const api::Type& type) {
  // A place rests for a while, since another thread may have found it under its name.
  constexpr std::size_t resting_bytes = 4096;
  const std::lock_guard lock(mutex_);
  std::deque<Value*>& nameless = nameless_[&type];
  if (nameless.size() * type.size <= resting_bytes) return make_anew(type);
  Value& value = *nameless.front();
  nameless.pop_front();
  std::ranges::fill(value.bytes(), script::poison);
  value.origin.clear();
  value.origin_failed = false;
  value.destroyed = false;
  value.freed = false;
  value.part_of = 0;
  return value;
}

Value& Variables::borrow(const api::Type& type) {
  const std::lock_guard lock(mutex_);
  std::vector<Value*>& spare = spare_[&type];
  if (spare.empty()) return make_anew(type);
  Value& value = *spare.back();
  spare.pop_back();
  return value;
}

void Variables::give_back(Value& value) {
  std::ranges::fill(value.bytes(), script::poison);
  const std::lock_guard lock(mutex_);
  spare_[&value.type].push_back(&value);
}

void Variables::name(const std::string& name, Value& value) {
  const std::lock_guard lock(mutex_);
  Value* const old = std::exchange(named_[name], &value);
  // An exported program tells variables apart by their addresses.
  if (old != nullptr && old != &value && !old->stays && !log::is_exporting())
    nameless_[&old->type].push_back(old);
}

const Value* Variables::holding(std::uint64_t address) const {
  const std::lock_guard lock(mutex_);
  const auto found = kept_.lower_bound(address);
  const bool holds = found != kept_.end() && address - found->first < found->second->type.size;
  return holds ? found->second.get() : nullptr;
}

void Variables::set(const std::string& name, const api::Type& type, const void* from) {
  Value& value = make(type);
  std::memcpy(value.bytes().data(), from, type.size);
  this->name(name, value);
  if (log::is_exporting())
    log::note(log::Op::Holds, log::variable(type, value.bytes().data(), name), type.load(from));
}

Value& Variables::get(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = named_.find(name);
  if (found != named_.end()) return *found->second;
  throw std::logic_error(text("'{}' does not exist at this point", name));
}

std::uint64_t Variables::handle(const std::string& name) const {
  const Value& value = get(name);
  if (value.destroyed) throw std::logic_error(text("'{}' has been destroyed", name));
  require_written(name, value, value.bytes());
  note_use(name, value, value.type, value.bytes().data());
  return value.type.load(value.bytes().data());
}

void Variables::mark_destroyed(const api::Type& type, std::uint64_t handle) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, value] : named_) {
    if (&value->type == &type && type.load(value->bytes().data()) == handle)
      value->destroyed = true;
    if (handle != 0 && value->part_of == handle) value->destroyed = true;
  }
}

void Variables::mark_freed(std::uint64_t address) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, value] : named_) {
    if (value->type.is_address() && address != 0 &&
        value->type.load(value->bytes().data()) == address)
      value->freed = true;
  }
}

std::map<std::string, Value*> Variables::all() const {
  const std::lock_guard lock(mutex_);
  return named_;
}

}  // namespace cuconform::exec

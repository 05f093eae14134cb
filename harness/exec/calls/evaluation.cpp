#include "exec/calls/evaluation.hpp"

#include <algorithm>
#include <cstring>

#include "script/value_types.hpp"

namespace cuconform::exec {
namespace {

using Is = Term::Form;
using api::Kind;

std::uint64_t address_bits(const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); }

// From variables and numbers alone, so that doing it again changes nothing.
bool is_worked_out(const Term& term) {
  return term.is_stored() ||
         (term.form == Is::Operation && std::ranges::all_of(term.parts, [](const Term& part) {
            return part.form == Is::Number || part.form == Is::Buffer || is_worked_out(part);
          }));
}

}  // namespace

void Evaluation::prepare(Frame& frame, const Statement& statement) {
  // Without a context yet, the case makes its own, and code is loaded when it is used.
  if (frame.context_or_null() == nullptr) return;
  script::walk_terms(statement, [&](const Term& term) {
    if (term.form == Is::Arguments) {
      PreparedCall::prepare(frame, *term.code);
    } else if (term.form == Is::Kernel || term.form == Is::Module ||
               (term.form == Is::BuiltIn && term.name.ends_with("-context"))) {
      Evaluation(frame).number(term);
    }
  });
}

Evaluation::Stored Evaluation::locate(const Term& term) {
  if (term.form == Is::Variable) {
    Value& value = frame_.variables().get(term.name);
    if (&value.type != term.type)
      throw std::logic_error(text("'{}' has another type at this point", term.name));
    return {term.name, &value, value.bytes().data()};
  }
  const Term& outer = term.parts[0];
  Stored stored = locate(outer);
  const bool follows = outer.type->kind == Kind::Pointer;
  if (follows) {
    require_written(stored.name, *stored.whole, {stored.at, sizeof(void*)});
    stored.at = reinterpret_cast<std::uint8_t*>(outer.type->load(stored.at));
    if (stored.at == nullptr) {
      require_owed(stored.name, *stored.whole);
      throw driver::Failure(
          text("{} left a null pointer in '{}'", stored.whole->origin, stored.name),
          stored.whole->origin);
    }
  }
  const std::uint64_t index = term.form == Is::Element ? number(term.parts[1]) : 0;
  if (!follows && index >= outer.type->size / term.type->size) {
    throw std::logic_error(text("element {} is outside '{}'", index, stored.name));
  }
  stored.at += term.number + index * term.type->size;
  return stored;
}

std::span<const std::uint8_t> Evaluation::read(const Term& term) {
  const Stored stored = locate(term);
  const std::span<const std::uint8_t> value(stored.at, term.type->size);
  if (origin_ == nullptr) return value;
  if (stored.whole->destroyed) throw std::logic_error(text("'{}' has been destroyed", stored.name));
  if (stored.whole->freed && *origin_ != '\0' && !frame_.trying)
    throw std::logic_error(text("'{}' has been freed", stored.name));
  require_written(stored.name, *stored.whole, value);
  note_use(stored.name, *stored.whole, *term.type, stored.at);
  return value;
}

std::uint64_t Evaluation::built_in(const Term& term) {
  if (term.type->name == "CUstream") return address_bits(frame_.stream_named(term.name));
  const BuiltIn& found = *std::ranges::find_if(built_ins(), [&](const BuiltIn& row) {
    return row.name == term.name && row.type == term.type->name;
  });
  const std::uint64_t value = found.value(frame_);
  if (found.function != Op::None) {
    log::note(Op::Means, value,
              found.type == "CUstreamCallback" ? log::term(Op::AsCallback, found.function)
                                               : log::Value{found.function});
  }
  return value;
}

std::uint64_t Evaluation::address_in_buffer(const Term& term) {
  const std::uint64_t index = number(term.parts[0]);
  if (index >= term.place.shape.count) {
    throw std::logic_error(text("element {} is outside '{}'", index, term.place.buffer));
  }
  const Buffer& buffer = frame_.buffer(term.place);
  const bool for_host = term.type->kind == Kind::Pointer && !buffer.on_device();
  return (for_host ? address_bits(buffer.host) : buffer.device) +
         index * term.place.shape.type->size;
}

std::uint64_t Evaluation::code(const Term& term) {
  if (term.form == Is::Module) {
    const auto& module = term.code->get<script::ModuleRef>("module");
    if (term.type->kind == Kind::Pointer) {
      if (module->is_binary) log::add_sizes(module->text.data(), {module->text.size()});
      return address_bits(term.type->element->kind == Kind::Char ? module->path.c_str()
                                                                 : module->text.c_str());
    }
    if (term.type->name == "CUlibrary") return address_bits(loaded(frame_, module, true).library());
    return address_bits(loaded(frame_, module).module());
  }
  const auto& call = term.code->get<script::Call>("call");
  if (term.form == Is::Kernel) {
    const bool as_kernel = term.type->name == "CUkernel";
    return address_bits(as_kernel ? loaded(frame_, call.module, true).function(call.kernel->name)
                                  : function_of(frame_, call));
  }
  // Alone, the arguments have no `extra` to go in.
  const Method method = term.number == 0 ? Method::Params : frame_.plan().setting.method;
  const Handover& handover = calls_.try_emplace(term.code.get(), frame_, *term.code, method)
                                 .first->second.launch.arguments;
  return address_bits(
      static_cast<const void*>(term.form == Is::Extra ? handover.extra : handover.params));
}

std::uint64_t Evaluation::pointer(const Term& term) {
  if (term.form == Is::Pointer && term.parts[0].is_stored()) {
    const Stored stored = locate(term.parts[0]);
    if (&term != passing_) stored.whole->stays = true;
    log::variable(stored.whole->type, stored.whole->bytes().data(), stored.name);
    return address_bits(stored.at);
  }
  const api::Type& type = *term.type->element;
  Variables& variables = frame_.variables();
  Value& value = term.form == Is::Pointer ? variables.borrow(type) : variables.make(type);
  if (!term.parts.empty()) write(term.parts[0], value.type, value.bytes().data());
  log::add_variable(value.type, value.bytes().data(), term.name);
  if (term.form == Is::Pointer) {
    lent_.push_back(&value);
  } else {
    if (origin_ != nullptr) value.origin = origin_;
    value.stays = &term != passing_;
    new_variables_.emplace_back(term.name, &value);
  }
  return address_bits(value.bytes().data());
}

std::uint64_t Evaluation::number(const Term& term) {
  switch (term.form) {
    case Is::Number:
      return term.number;
    case Is::String:
      return address_bits(term.name.c_str());
    case Is::BuiltIn:
      return built_in(term);
    case Is::Buffer:
      return address_in_buffer(term);
    case Is::Kernel:
    case Is::Arguments:
    case Is::Extra:
    case Is::Module:
      return code(term);
    case Is::Pointer:
    case Is::NewVariable:
      return pointer(term);
    case Is::Operation: {
      const std::uint64_t left = number(term.parts[0]);
      const std::uint64_t result =
          script::operate(term.name, *term.parts[0].type, left, number(term.parts[1]));
      const bool moves = term.parts[0].type->is_address() && !term.parts[1].type->is_address() &&
                         (term.name == "+" || term.name == "-");
      if (moves) starts_of_sums_[result] = start_of_sum(left);
      if (log::is_exporting() && term.type->is_address() && is_worked_out(term))
        log::note(Op::Derives, result, describe(term));
      return result;
    }
    default:
      return term.type->load(read(term).data());
  }
}

void Evaluation::write(const Term& term, const api::Type& type, std::uint8_t* to) {
  if (type.is_scalar()) {
    const std::uint64_t value = number(term);
    std::memcpy(to, &value, type.size);
    if (log::is_exporting())
      log::add_origin(to, type.load(to),
                      is_worked_out(term) ? describe(term) : log::Value{Op::Number});
  } else if (term.form == Is::Aggregate) {
    std::memset(to, 0, type.size);
    for (const Term& part : term.parts) write(part, *part.slot, to + part.offset);
  } else if (term.form == Is::Copies) {
    const api::Type& element = *type.element;
    const std::uint64_t step = term.parts.size() > 1 ? number(term.parts[1]) : 0;
    write(term.parts[0], element, to);
    for (std::size_t i = 1; i < term.number; ++i) {
      const std::uint64_t next = step != 0 ? element.load(to) + i * step : 0;
      std::memcpy(to + i * element.size, step != 0 ? static_cast<const void*>(&next) : to,
                  element.size);
    }
  } else {
    std::ranges::copy(read(term), to);
  }
}

script::Bytes Evaluation::bytes(const Term& term) {
  script::Bytes value(std::max<std::size_t>(term.type->size, 8));
  if (term.type->is_scalar()) {
    const std::uint64_t wide = number(term);
    std::memcpy(value.data(), &wide, sizeof wide);
  } else {
    write(term, *term.type, value.data());
  }
  return value;
}

log::Value Evaluation::describe(const Term& term) {
  if (!log::is_exporting()) return {};
  if (term.form == Is::Operation) {
    const auto side = [&](const Term& part) {
      return term.parts[0].type->is_scalar() ? describe(part)
                                             : log::term(Op::BytesOf, describe(part));
    };
    return log::term(Op::Operation, side(term.parts[0]), log::word(term.name), side(term.parts[1]));
  }
  if (!term.is_stored()) return log::term(Op::Read, log::read(*term.type, bytes(term).data()));
  const auto& [name, whole, at] = locate(term);
  return exec::describe(name, *whole, *term.type, at);
}

void Evaluation::define(const Term& definition) {
  passing_ = &definition;
  const auto* start = reinterpret_cast<const void*>(number(definition));
  if (log::is_exporting() && !definition.parts.empty()) {
    const Term& source = definition.parts[0];
    if (source.is_stored() || (source.form == Is::Operation && source.type->is_scalar())) {
      log::note(Op::Define, log::variable(*definition.type->element, start, definition.name),
                describe(source));
    }
  }
  name_new_variables();
}

void Evaluation::name_new_variables() {
  for (const auto& [name, value] : new_variables_) frame_.variables().name(name, *value);
}

std::uint64_t Evaluation::start_of_sum(std::uint64_t address) const {
  const auto found = starts_of_sums_.find(address);
  return found == starts_of_sums_.end() ? address : found->second;
}

void Evaluation::after_call(CUresult result) {
  for (const auto& [name, value] : new_variables_) value->origin_failed = result != CUDA_SUCCESS;
  for (const auto& [statement, call] : calls_) call.launch.taken();
  for (; !lent_.empty(); lent_.pop_back()) frame_.variables().give_back(*lent_.back());
}

}  // namespace cuconform::exec

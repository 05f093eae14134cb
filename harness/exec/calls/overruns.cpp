#include "exec/calls/overruns.hpp"

#include "api/reading.hpp"

namespace cuconform::exec {
namespace {

using script::Term;

// A driver that is told of more room than a result has would write over the runner's memory.
void require_room_for_results(const Term& call, const api::Members& members) {
  for (std::size_t i = 0; i < call.parts.size(); ++i) {
    const Term& part = call.parts[i];
    if (part.form != Term::Form::NewVariable) continue;
    const api::Type& element = *members.fields[i].type->element;
    const std::uint64_t needed =
        element.kind == api::Kind::Void   ? members.number("ByteCount").value_or(0)
        : element.kind == api::Kind::Char ? members.number("len").value_or(0)
                                          : members.length(members.fields[i]) * element.size;
    if (const std::size_t room = part.type->element->size;
        static_cast<std::int64_t>(needed) > static_cast<std::int64_t>(room)) {
      throw std::logic_error(
          text("'{}' has {} bytes, and the call may write {}", part.name, room, needed));
    }
  }
}

// How far a copy or a memset goes from each address that it is given. 0 if a struct says that.
std::uint64_t reach_of(std::string_view function, const api::Members& members) {
  if (function.starts_with("cuMemcpy")) return members.number("ByteCount").value_or(0);
  if (!function.starts_with("cuMemsetD")) return 0;
  const std::uint64_t element = members.number("ui") ? 4 : members.number("us") ? 2 : 1;
  const std::uint64_t rows = members.number("Height").value_or(1);
  const std::uint64_t width = members.number("Width").value_or(members.number("N").value_or(0));
  if (rows == 0 || width == 0) return 0;
  return (rows - 1) * members.number("dstPitch").value_or(0) + width * element;
}

std::optional<std::uint64_t> room_from(const Frame& frame, const Term& term,
                                       std::uint64_t address) {
  using Is = Term::Form;
  if (term.form == Is::Pointer && !term.parts.empty() && term.parts[0].form == Is::Variable) {
    return term.parts[0].type->size;
  }
  const Term* base = &term;
  while (base->form == Is::Operation) base = base->parts.data();
  // A view may show only a part of its memory.
  if (base->form == Is::Buffer && !base->name.ends_with("view")) {
    const Buffer& buffer = frame.buffer(base->place);
    for (const std::uint64_t start :
         {std::uint64_t{buffer.device}, reinterpret_cast<std::uint64_t>(buffer.host)}) {
      if (address - start <= buffer.size) return buffer.size - (address - start);
    }
  }
  const auto allocation = frame.ledger.allocation_at(address);
  return allocation ? std::optional(allocation->end - address) : std::nullopt;
}

// A driver may refuse an overrun, carry it out, or crash, and is right each time.
void require_room_for_data(const Frame& frame, const Term& call, const api::Members& members) {
  const std::uint64_t reach = reach_of(api::function(call.function()).base, members);
  for (std::size_t i = 0; reach != 0 && i < call.parts.size(); ++i) {
    const api::Field& field = members.fields[i];
    if (field.type->kind != api::Kind::Pointer && field.type->name != "CUdeviceptr") continue;
    const auto room = room_from(frame, call.parts[i], field.type->load(members.value(field)));
    if (room && reach > *room) {
      throw std::logic_error(
          text("{} has room for {} bytes, and the call needs {}", field.name, *room, reach));
    }
  }
}

}  // namespace

void require_room(const Frame& frame, const Term& call, const void* const* arguments) {
  const api::Members members = api::Members::of_call(call.function(), arguments);
  require_room_for_results(call, members);
  if (!frame.trying) require_room_for_data(frame, call, members);
}

}  // namespace cuconform::exec

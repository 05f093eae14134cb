// Actions for the verbs that come to one driver call.
#pragma once

#include "exec/state/frame.hpp"

namespace cuconform::exec {

// A handle is what the field of its kind names, such as `event`, and a context is the one that was
// set aside for the field `which`. Every other argument is zero.
template <Id function>
void calling(Frame& frame, const Statement& statement) {
  frame.cu().call_with(function, [&](const api::Field& parameter) -> std::uint64_t {
    if (parameter.type->name == "CUstream") return Address(frame.stream(statement)).bits;
    if (parameter.type->name == "CUcontext" && statement.has("which"))
      return Address(frame.pick_up<Context>(statement).handle).bits;
    for (const auto& [kind, type] : frame.plan().test.language.grammar.handle_types) {
      if (parameter.type->name == type) return frame.variables().handle(statement.word(kind));
    }
    return 0;
  });
}

// For a statement whose one field names what is destroyed.
template <Id function>
void destroying_named(Frame& frame, const Statement& statement) {
  const std::string name = statement.word(statement.fields.front().name);
  const std::uint64_t destroyed = frame.variables().handle(name);
  frame.variables().mark_destroyed(frame.variables().get(name).type, destroyed);
  frame.ledger().forget(function, destroyed);
  frame.cu().call_with(function, [&](const api::Field&) { return destroyed; });
}

}  // namespace cuconform::exec

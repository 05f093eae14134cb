#include "exec/state/spins.hpp"

namespace cuconform::exec {
namespace {

const char* const latest_spins = "the latest deadline";

std::optional<Clock::duration> deadline_of(const script::Call& call) {
  for (const script::Datum& argument : call.arguments) {
    for (const script::Piece& piece : argument.pieces) {
      if (piece.source == script::Piece::Source::Deadline)
        return std::chrono::milliseconds(piece.values[0]);
    }
  }
  return std::nullopt;
}

}  // namespace

void Spins::prepare(Frame& frame, const script::Call& call) {
  if (deadline_of(call) && frame.case_state().expiries >= CaseState::enough) {
    throw driver::Abandoned("not run: the spins of earlier variants expired");
  }
}

void Spins::begin(Frame& frame, const script::Call& call) {
  if (const auto deadline = deadline_of(call)) {
    frame.objects().name(latest_spins,
                         frame.objects().keep<Spins>(Spins{Clock::now(), frame.scaled(*deadline)}));
  }
}

Spins* Spins::latest(const Frame& frame) { return frame.objects().find<Spins>(latest_spins); }

void Spins::answered() { late = late || Clock::now() - start - attentive > deadline / 2; }

}  // namespace cuconform::exec

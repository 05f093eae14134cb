#include "faults/fault.hpp"

namespace faults {

void Faults::add_lasting(std::initializer_list<Fault> rows) {
  for (const Fault& row : rows) emplace_back(row).lasts = true;
}

void Faults::add_each(const Fault& row, const std::function<Act(Id)>& make) {
  for (const Id id : row.calls) {
    Fault& added = emplace_back(row);
    added.name.append(":").append(symbol(id));
    if (added.summary.starts_with('*')) added.summary.replace(0, 1, symbol(id));
    added.calls = {id};
    if (make) added.act = make(id);
  }
}

Act instead(When when, Act other) {
  return [when = std::move(when), other = std::move(other)](Call& call) {
    return when(call) && strike() ? other(call) : call.forward();
  };
}

Act answering(CUresult result, When when) {
  return instead(std::move(when), [result](Call&) { return result; });
}

Act before(When when, std::function<void(Call&)> more) {
  return instead(std::move(when), [more = std::move(more)](Call& call) {
    more(call);
    return call.forward();
  });
}

Act turning(CUresult right, CUresult wrong) {
  return [=](Call& call) {
    const CUresult result = call.forward();
    return result == right && strike() ? wrong : result;
  };
}

bool event_is_pending(Call& call) {
  return real<Id::EventQuery>(call.get<CUevent>(0)) == CUDA_ERROR_NOT_READY;
}

bool use_legacy_twin(Call& call) {
  return std::exchange(call.twin, false) && call.handle() == nullptr;
}

Act changing(When change) {
  return [change = std::move(change)](Call& call) {
    Call changed = call;
    return change(changed) && strike() ? changed.forward() : call.forward();
  };
}

Act after_success(std::function<void(Call&)> more) {
  return [more = std::move(more)](Call& call) {
    const CUresult result = call.forward();
    if (result == CUDA_SUCCESS) more(call);
    return result;
  };
}

Act at_most(std::size_t index, std::uint64_t most) {
  return changing([=](Call& call) { return std::exchange(call.words.at(index), most) > most; });
}

Act masking(std::size_t index, std::uint64_t kept_bits) {
  return changing([=](Call& call) {
    std::uint64_t& word = call.words.at(index);
    return (std::exchange(word, word & kept_bits) & ~kept_bits) != 0;
  });
}

Fault watching_every_call(Fault fault) {
  fault.sees_every_call = true;
  fault.lasts = true;
  return fault;
}

Fault lasting_fault(Fault fault) {
  fault.lasts = true;
  return fault;
}

Fault with_effect(Effect effect, Fault fault) {
  fault.effect = effect;
  return fault;
}

}  // namespace faults

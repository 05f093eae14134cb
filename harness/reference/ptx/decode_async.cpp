// Decodes asynchronous copies, and barriers in memory. Those become loads, stores and atomics.
#include "reference/ptx/decoder.hpp"

namespace reference::ptx {
namespace {

// An mbarrier holds its phase in the top bit, and three counts below that.
constexpr unsigned kExpectedAt = 21;
constexpr unsigned kBytesAt = 42;
constexpr uint64_t kCountMask = low_mask(kExpectedAt);

uint64_t advanced(uint64_t state, uint64_t arrivals, uint64_t more_bytes) {
  const uint64_t expected = state >> kExpectedAt & kCountMask;
  const uint64_t pending = (state - arrivals) & kCountMask;
  const uint64_t bytes = ((state >> kBytesAt) + more_bytes) & kCountMask;
  const bool completes = pending == 0 && bytes == 0;
  const uint64_t phase = state >> 63 ^ uint64_t { completes };
  return phase << 63 | bytes << kBytesAt | expected << kExpectedAt |
         (completes ? expected : pending);
}

constexpr Source kOne{kZeroSlot, 1};

}  // namespace

// The operands are the target, the source, the size, and how much of that is read.
void Decoder::copy() {
  if (!opcode_.take(".async") || opcode_.has_all(".tensor") || opcode_.has_all(".prefetch")) {
    opcode_.lacking();
  }
  const bool bulk = opcode_.take(".bulk");
  if (opcode_.has_all(".commit_group") || opcode_.has_all(".wait_group") ||
      opcode_.has_all(".wait_all") || opcode_.has_all(".mbarrier")) {
    return group_copies(bulk ? kBulkCopy : kSmallCopy);
  }
  if (opcode_.has_all(".reduce") || !opcode_.take(".global")) opcode_.lacking();
  if (opcode_.take_space() != Space::Shared) opcode_.reject();
  const bool outwards = bulk && opcode_.take(".bulk_group");
  made_.op = Op::Copy;
  const Space source = outwards ? Space::Shared : Space::Global;
  const Space target = outwards ? Space::Global : Space::Shared;
  made_.space = target;
  bracketed_address();
  const Source to = made_.in[0];
  tokens_.expect(",");
  made_.space = source;
  bracketed_address();
  const Source size = next_source(kWord);
  made_.space = target;
  made_.in = {to, made_.in[0], size, size};
  if (outwards) {
    made_.mode = kBulkCopy;
  } else if (bulk) {
    bulk_copy();
  } else {
    opcode_.require_one_of(".ca .cg");
    opcode_.drop(".L2::64B .L2::128B .L2::256B");
    if (size.slot != kZeroSlot ||
        (size.constant != 4 && size.constant != 8 && size.constant != 16)) {
      tokens_.invalid("cp.async copies 4, 8 or 16 bytes");
    }
    if (!tokens_.accept(",")) return;
    const Symbol* symbol = symbols_.find(tokens_.peek().text);
    if (symbol != nullptr && symbol->type.kind == Type::Predicate) opcode_.lacking();
    made_.in[3] = symbols_.source(kWord);
  }
}

// The rest of a copy into shared memory, which reports its bytes to a barrier.
void Decoder::bulk_copy() {
  opcode_.require_one_of(".mbarrier::complete_tx::bytes");
  if (opcode_.has_all(".multicast::cluster")) opcode_.lacking();
  made_.mode = kImmediateCopy;
  const Source size = made_.in[2];
  begin_second_half();
  made_.space = Space::Shared;
  made_.semantics = {.strong = true, .release = true, .scope = Scope::Cluster};
  tokens_.expect(",");
  bracketed_address();
  update_barrier({}, size, false);
}

void Decoder::group_copies(uint8_t mode) {
  const uint8_t action = opcode_.require_one_of(".commit_group .wait_group .wait_all .mbarrier");
  made_.mode = mode;
  if (action != 1) {
    made_.op = Op::CommitCopies;
    if (action == 0) return;
    begin_second_half();
  }
  made_.mode = mode;
  made_.op = Op::AwaitCopies;
  if (mode == kBulkCopy) opcode_.drop(".read");
  if (action == 1) made_.in[0].constant = tokens_.integer();
  if (action != 3) return;
  opcode_.require_one_of(".arrive");
  opcode_.require_one_of(".b64");
  begin_second_half();
  made_.space = opcode_.take_space();
  made_.semantics = {.strong = true, .release = true};
  bracketed_address();
  // Without .noinc, it adds an arrival to those that are pending, and then makes it.
  update_barrier(opcode_.take(".noinc") ? kOne : Source{}, {}, true);
}

void Decoder::update_barrier(Source arrivals, Source bytes, bool expects) {
  constexpr Formula kExpect = [](const Instruction&, const Inputs& in) {
    return advanced(in.a, in.b, in.c);
  };
  constexpr Formula kComplete = [](const Instruction&, const Inputs& in) {
    return advanced(in.a, in.b, -in.c);
  };
  made_.op = Op::Atomic;
  made_.type = made_.result = kDoubleWord;
  made_.formula = expects ? kExpect : kComplete;
  made_.in[1] = arrivals;
  made_.in[2] = bytes;
}

void Decoder::memory_barrier() {
  const bool tests = opcode_.take_one_of(".test_wait .try_wait").has_value();
  const bool ordered = !opcode_.take(".relaxed");
  opcode_.drop(tests ? ".acquire" : ".release");
  opcode_.require_one_of(".b64");
  made_.space = opcode_.take_space();
  made_.type = made_.result = kDoubleWord;
  made_.semantics = {true, ordered && tests, ordered && !tests, false,
                     opcode_.take_scope().value_or(Scope::Block)};
  if (tests) return test_barrier();
  if (opcode_.take(".arrive")) {
    made_.out[0] = symbols_.destination(kDoubleWord);
    tokens_.expect(",");
    bracketed_address();
    if (opcode_.take(".expect_tx")) return update_barrier(kOne, next_source(kWord), true);
    opcode_.drop(".noComplete");
    return update_barrier(tokens_.at(",") ? next_source(kWord) : kOne, {}, true);
  }
  const auto action = opcode_.take_one_of(".inval .init .expect_tx .complete_tx");
  if (!action) opcode_.lacking();
  bracketed_address();
  if (*action == 0) {
    made_.op = Op::Move;
  } else if (*action == 1) {
    update_barrier(next_source(kWord), {}, true);
    made_.formula = [](const Instruction&, const Inputs& in) -> uint64_t {
      return (in.b & kCountMask) * (1 + (1ULL << kExpectedAt));
    };
  } else {
    update_barrier({}, next_source(kWord), *action == 2);
  }
}

// The phase that a state or a parity stands for is over once the barrier is in the other.
void Decoder::test_barrier() {
  const bool by_parity = opcode_.take(".parity");
  const Destination over = symbols_.destination(kPredicate);
  const uint32_t state = symbols_.preload(scratch, 1);
  made_.op = Op::Load;
  made_.out[0] = {state, ~0ULL};
  tokens_.expect(",");
  bracketed_address();
  begin_second_half();
  made_.op = Op::Compute;
  made_.mode = by_parity ? 0 : 63;
  made_.formula = [](const Instruction& instruction, const Inputs& in) {
    return in.a >> 63 ^ in.b >> instruction.mode;
  };
  made_.out[0] = over;
  made_.in = {Source{state}, next_source(by_parity ? kWord : kDoubleWord)};
  if (tokens_.at(",")) next_source(kWord);  // how long it may wait
}

}  // namespace reference::ptx

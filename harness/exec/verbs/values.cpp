// Verbs for stream memory operations: waiting for a value and writing one, singly or in a batch.
#include <array>

#include "exec/order/hold.hpp"

namespace cuconform::exec {
namespace {

using Operation = CUstreamBatchMemOpParams;

struct ValueTest {
  std::string_view name;
  unsigned flag;
  bool (*passes)(std::uint64_t word, std::uint64_t operand, std::uint64_t all_ones);
};

constexpr std::array<ValueTest, 4> value_tests{{
    {"at-least", CU_STREAM_WAIT_VALUE_GEQ,
     [](auto word, auto operand, auto ones) { return ((word - operand) & ones) <= ones / 2; }},
    {"equal", CU_STREAM_WAIT_VALUE_EQ,
     [](auto word, auto operand, auto) { return word == operand; }},
    {"and", CU_STREAM_WAIT_VALUE_AND,
     [](auto word, auto operand, auto) { return (word & operand) != 0; }},
    {"nor", CU_STREAM_WAIT_VALUE_NOR,
     [](auto word, auto operand, auto ones) { return (word | operand) != ones; }},
}};

bool is_wide(const Statement& statement) {
  return statement.has("place") ? statement.place("place").shape.size() == 8
                                : statement.word("type") == "u64";
}

// A value wait has no deadline, so a case must not be able to ask for one that never ends.
void check_value_wait(const Statement& statement) {
  const ValueTest& test = row_named(value_tests, statement.word("test"));
  const std::uint64_t ones = is_wide(statement) ? UINT64_MAX : UINT32_MAX;
  const std::uint64_t operand = statement.number("operand");
  const std::uint64_t shut = statement.number("shut");
  const std::uint64_t key = statement.number("key");
  if ((operand | shut | key) > ones) statement.fail("a value does not fit in 32 bits");
  if (test.passes(shut, operand, ones)) {
    statement.fail(text("{:#x} passes the test, so the gate would never be shut", shut));
  }
  if (!test.passes(key, operand, ones)) {
    statement.fail(text("{:#x} fails the test, so the gate would never open", key));
  }
}

void check_value_write(const Statement& statement) {
  const script::Place& place = statement.place("place");
  if (place.shape.count != 1 || place.shape.size() < 4) {
    statement.fail(text("'{}' is not a single word of 32 or 64 bits", place.text));
  }
}

void require_width(Frame& frame, const Statement& statement) {
  if (is_wide(statement)) require_feature(frame, "wide-values");
}

void prepare_value_wait(Frame& frame, const Statement& statement) {
  require_width(frame, statement);
  if (statement.word("test") == "nor") require_feature(frame, "value-wait-nor");
  prepare_gate(frame, "value-wait");
}

Operation describe_wait(Frame& frame, const Statement& statement) {
  const ValueTest& test = row_named(value_tests, statement.word("test"));
  const bool wide = is_wide(statement);
  const std::uint64_t operand = statement.number("operand");
  const std::uint64_t beside = wide ? 0 : 0xCDCDCDCDULL << 32;  // a narrow wait must not read it
  Operation wait{};
  wait.operation = wide ? CU_STREAM_MEM_OP_WAIT_VALUE_64 : CU_STREAM_MEM_OP_WAIT_VALUE_32;
  wait.waitValue.address =
      add_value_gate(frame, statement.word("stream"), beside | statement.number("shut"),
                     beside | statement.number("key"), test.name == "nor" ? 0 : operand);
  wait.waitValue.value64 = operand;
  wait.waitValue.flags = test.flag;
  return wait;
}

Operation describe_write(const Frame& frame, const Statement& statement) {
  const script::Place& place = statement.place("place");
  Operation write{};
  write.operation =
      is_wide(statement) ? CU_STREAM_MEM_OP_WRITE_VALUE_64 : CU_STREAM_MEM_OP_WRITE_VALUE_32;
  write.writeValue.address = frame.address(place);
  statement.get<script::Datum>("value").write(
      {reinterpret_cast<std::uint8_t*>(&write.writeValue.value64), place.shape.size()},
      frame.surroundings());
  return write;
}

// The two revisions have the same parameters.
template <Id first, Id second, class... Types>
void call_revision(Frame& frame, const Statement& statement, Types... arguments) {
  if (statement.word("revision") == "1") return frame.cu().call<first>(arguments...);
  frame.cu().call<second>(arguments...);
}

void wait_for_value(Frame& frame, const Statement& statement) {
  CUstream stream = frame.stream(statement);
  const auto wait = describe_wait(frame, statement).waitValue;
  if (is_wide(statement)) {
    call_revision<Id::StreamWaitValue64, Id::StreamWaitValue64_v2>(
        frame, statement, stream, wait.address, wait.value64, wait.flags);
  } else {
    call_revision<Id::StreamWaitValue32, Id::StreamWaitValue32_v2>(
        frame, statement, stream, wait.address, wait.value, wait.flags);
  }
}

void write_word(Frame& frame, const Statement& statement) {
  CUstream stream = frame.stream(statement);
  const auto write = describe_write(frame, statement).writeValue;
  if (is_wide(statement)) {
    call_revision<Id::StreamWriteValue64, Id::StreamWriteValue64_v2>(
        frame, statement, stream, write.address, write.value64, 0U);
  } else {
    call_revision<Id::StreamWriteValue32, Id::StreamWriteValue32_v2>(
        frame, statement, stream, write.address, write.value, 0U);
  }
}

void check_batch(const Statement& statement) {
  const auto& body = statement.get<script::Block>("body");
  if (body.empty()) statement.fail("this 'batch' is empty");
  for (const Statement& inner : body) {
    if (inner.verb != "write" && !(inner.verb == "hold" && inner.has("test"))) {
      inner.fail("a 'batch' takes only 'write' and 'hold ... until'");
    }
    if (inner.word("stream", "default") != body.front().word("stream", "default")) {
      inner.fail("the statements of a 'batch' must name one stream");
    }
    if (inner.word("revision", "2") != body.front().word("revision", "2")) {
      inner.fail("the statements of a 'batch' must name one revision");
    }
  }
}

void submit_batch(Frame& frame, const Statement& statement) {
  const auto& body = statement.get<script::Block>("body");
  std::vector<Operation> operations;
  for (const Statement& inner : body) {
    operations.push_back(inner.verb == "hold" ? describe_wait(frame, inner)
                                              : describe_write(frame, inner));
  }
  call_revision<Id::StreamBatchMemOp, Id::StreamBatchMemOp_v2>(
      frame, body.front(), frame.stream(body.front()), static_cast<unsigned>(operations.size()),
      operations.data(), 0U);
}

}  // namespace

void add_value_verbs(Language& language) {
  language.grammar.sets["value-tests"] = names_in(value_tests);
  language.add({
      {"hold <stream:stream> until <type:u32|u64> <test:@value-tests> <operand:number> "
       "from <shut:number> to <key:number> [revision <revision:1|2>]",
       wait_for_value, prepare_value_wait, check_value_wait},
      {"write <place:place> = <value:values> [on <stream:stream>] [revision <revision:1|2>]",
       write_word, require_width, check_value_write},
      {"batch <body:block>", submit_batch, prepare_body, check_batch},
  });
}

}  // namespace cuconform::exec

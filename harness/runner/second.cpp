// The runner as a case's second process.
#include <unistd.h>

#include "exec/process/exchange.hpp"
#include "exec/run.hpp"
#include "exec/verbs/language.hpp"
#include "runner/print.hpp"

namespace cuconform::runner {
namespace {

using exec::Frame;
using nlohmann::json;

json next_request(exec::Exchange& exchange) {
  std::optional<json> request = exchange.receive();
  if (!request) _exit(2);  // the first process has gone
  return std::move(*request);
}

json ending_message(const exec::VariantResult& outcome) {
  json message{{"said", outcome.transcript},         {"observations", outcome.observations},
               {"unsupported", outcome.unsupported}, {"inconclusive", outcome.inconclusive},
               {"restart", outcome.restart},         {"trace", outcome.trace},
               {"calls", driver::take_first_calls()}};
  if (outcome.error) message["error"] = *outcome.error;
  if (outcome.mistake) message["mistake"] = *outcome.mistake;
  return message;
}

void run_variant(exec::Exchange& exchange, exec::Run& variant, bool isolated) {
  bool leaves = false;
  const auto prepare = [](Frame& frame) {
    for (const script::Statement* block : exec::process_blocks(frame.plan().program)) {
      frame.prepare(block->get<script::Block>("body"));
    }
  };
  const auto perform = [&](Frame& frame) {
    const auto blocks = exec::process_blocks(frame.plan().program);
    for (;;) {
      exchange.pass_turn(
          {{"said", std::exchange(*frame.out, {})}, {"calls", driver::take_first_calls()}}, frame);
      log::note(log::Op::HandBack);
      const json request = next_request(exchange);
      leaves = request.value("leave", false);
      if (!request.contains("block")) break;
      exchange.take_turn(request, frame);
      frame.observing = request.at("observing");
      frame.perform(blocks.at(request.at("block"))->get<script::Block>("body"));
    }
    frame.gates().held_elsewhere = false;
  };
  const exec::VariantResult outcome = variant.execute(prepare, perform);
  if (!leaves && !outcome.restart && !isolated) variant.clean_up();
  exchange.send(ending_message(outcome));
  // As a program does that returns from main with all its objects alive.
  if (leaves) std::exit(0);
  if (outcome.restart || isolated) _exit(0);
}

}  // namespace

int serve_as_second(int socket) {
  const exec::Line line{exec::FileDescriptor(socket)};
  std::optional<exec::Session> session;
  std::optional<exec::Case> test;
  std::optional<exec::CaseState> state;
  for (;;) {
    exec::Exchange exchange(line);
    const json begin = next_request(exchange);
    if (!session) session.emplace(begin.at("options").get<exec::Options>());
    if (!test || test->serial != begin.at("serial")) {
      state.reset();
      session->forget_case();
      test.emplace(exec::language(), begin.at("case"), session->options.ptx_folders).serial =
          begin.at("serial");
      state.emplace();
      driver::forget_calls();
    }
    exec::Request request = begin.at("request");
    request.log = exec::second_log(request.log);
    exec::Run variant(*session, *test, *state, request);
    run_variant(exchange, variant, test->isolated);
  }
}

}  // namespace cuconform::runner

// Verbs that capture streams into graphs.

#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

void begin_capture(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("mode", "global");
  const CUstreamCaptureMode mode = name == "global"    ? CU_STREAM_CAPTURE_MODE_GLOBAL
                                   : name == "relaxed" ? CU_STREAM_CAPTURE_MODE_RELAXED
                                                       : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  CUstream stream = frame.stream(statement);
  CUgraph into = nullptr;
  if (statement.has("graph")) {
    into = frame.handle<CUgraph>(statement, "graph");
    frame.cu().call<Id::StreamBeginCaptureToGraph>(stream, into, nullptr, nullptr, 0U, mode);
  } else {
    frame.cu().call<Id::StreamBeginCapture_v2>(stream, mode);
  }
  frame.ledger().begin_capture(frame.is_per_thread(stream) ? CU_STREAM_PER_THREAD : stream, into);
}

void finish_capture(Frame& frame, const Statement& statement) {
  auto* const untouched = reinterpret_cast<CUgraph>(&frame);
  CUgraph graph = untouched;
  const CUresult result = frame.cu().attempt<Id::StreamEndCapture>(frame.stream(statement), &graph);
  if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED && graph != nullptr) {
    throw driver::Failure("ending a spoilt capture did not give a null graph",
                          "cuStreamEndCapture");
  }
  frame.cu().check(Id::StreamEndCapture, result);
  const char* complaint = "ending the capture succeeded and gave no graph";
  if (!log::check(graph != untouched && graph != nullptr, {Op::SameAnswer}, complaint))
    throw driver::Failure(complaint, "cuStreamEndCapture");
  frame.ledger().own_captured(graph);
  if (statement.has("name")) {
    frame.variables().set(statement.word("name"), api::type_named("CUgraph"),
                          static_cast<const void*>(&graph));
  }
}

void report_status(Frame& frame, const Statement& statement) {
  constexpr std::array words{"is not capturing", "is capturing", "is spoilt", "has no status"};
  auto status = static_cast<CUstreamCaptureStatus>(3);
  const std::string query = statement.word("query", "cuStreamIsCapturing");
  const Id id = *api::find_function(query == "cuStreamGetCaptureInfo" ? query + "_v1" : query);
  // Every output but the status is optional.
  frame.cu().call_with(id, [&](const api::Field& parameter) -> std::uint64_t {
    if (parameter.name == "hStream") return Address(frame.stream(statement)).bits;
    return parameter.name.starts_with("captureStatus") ? Address(&status).bits : 0;
  });
  frame.say_from_answers(
      text("{} {}", statement.word("stream"), words[std::min<unsigned>(status, 3)]));
}

// The next node captured in the stream will depend on nothing.
void detach(Frame& frame, const Statement& statement) {
  CUstream stream = frame.stream(statement);
  constexpr unsigned replace = CU_STREAM_SET_CAPTURE_DEPENDENCIES;
  if (statement.word("revision") == "2") {
    frame.cu().call<Id::StreamUpdateCaptureDependencies_v2>(stream, nullptr, nullptr, 0U, replace);
  } else {
    frame.cu().call<Id::StreamUpdateCaptureDependencies>(stream, nullptr, 0U, replace);
  }
}

}  // namespace

void add_capture_verbs(Language& language) {
  language.grammar.sets["capture-queries"] = {"cuStreamIsCapturing", "cuStreamGetCaptureInfo",
                                              "cuStreamGetCaptureInfo_v2",
                                              "cuStreamGetCaptureInfo_v3"};
  language.add({
      {"capture <stream:stream> [<mode:global|thread-local|relaxed>] [into <graph:graph>]",
       begin_capture},
      {"finish <stream:stream> [as <name:+graph>]", finish_capture},
      {"capturing <stream:stream> [by <query:@capture-queries>]", report_status},
      {"detach <stream:stream> [revision <revision:1|2>]", detach},
  });
}

}  // namespace cuconform::exec

// Repeats that are dropped, answers that go stale, and counters that wrap.
#include <algorithm>

#include "faults/history/kinds.hpp"
#include "faults/launch.hpp"

namespace faults::history {
namespace {

// All that a call says, with a launch's values in place of their addresses.
Note meaning_of(const Call& call) {
  Words words{this_context(), to_word(call.stream())};
  if (!is_launch(call.id)) {
    words.insert(words.end(), call.words.begin(), call.words.begin() + arity(call.id));
    return {words};
  }
  const Launch launch(call);
  const CUDA_KERNEL_NODE_PARAMS_v2& node = launch.node;
  words.insert(words.end(),
               {to_word(launch.function()), node.gridDimX, node.blockDimX, node.sharedMemBytes});
  return {words, launch.read().value_or(Block{}).bytes};
}

// Whatever came between, unless it destroyed something or ended a variant.
Act dropping_repeat(Id id) {
  return [id](Call& call) {
    const std::string_view name = api::function(call.id).base;
    if (name.ends_with("Destroy") || name.starts_with("cuMemFree") || name == "cuCtxSetCurrent")
      notes().take({this_thread()});
    if (call.id != id) return call.forward();
    const Note now = meaning_of(call);
    return notes().put({this_thread()}, now) == now && strike() ? CUDA_SUCCESS : call.forward();
  };
}

// The first answer for these inputs is given ever after.
struct Question {
  const char* function;
  std::size_t answer;
  std::size_t bytes;
  std::vector<std::size_t> inputs;
  const char* rules;
  bool needs_reuse;
};

Act keeping_answer(const Question& question) {
  return after_success([question](Call& call) {
    auto* answer = call.get<std::uint8_t*>(question.answer);
    if (answer == nullptr) return;
    Words key;
    for (const std::size_t input : question.inputs) key.push_back(call.words[input]);
    const Bytes now(answer, answer + question.bytes);
    const Bytes first = notes().first(key, {{}, now}).bytes;
    if (first != now && strike()) std::ranges::copy(first, answer);
  });
}

}  // namespace

Act wrapping(Id id, Word period) {
  const bool by_first = id == Id::EventRecord || matches_any("cuGraph*", symbol(id));
  return [=](Call& call) {
    if (call.id != id) return pass(call);
    const Word object = by_first                    ? call.words[0]
                        : id == Id::StreamWaitEvent ? call.words[1]
                                                    : to_word(call.stream());
    return notes().add({object}, 1) % period == 0 && strike() ? CUDA_SUCCESS : call.forward();
  };
}

FAULTS(add_call_history_faults) {
  const char* each = "history.call.each";
  add_kind(faults,
           {"repeat-dropped", "does nothing if it was last called in just that way", each, true},
           "cuLaunchKernel cuLaunchKernelEx cuGraphLaunch cuLaunchHostFunc cuStreamAddCallback "
           "cuMemsetD32_v2 cuMemsetD32Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoDAsync_v2 "
           "cuMemcpyDtoHAsync_v2 cuStreamWriteValue32_v2 cuEventRecord cuStreamWaitEvent "
           "cuStreamSynchronize cuEventSynchronize",
           dropping_repeat);

  const char* fresh = "history.object.fresh";
  const char* instances = "history.code.instances";
  for (const Question& question : std::vector<Question>{
           {"cuStreamGetFlags", 1, 4, {0}, fresh, true},
           {"cuStreamGetPriority", 1, 4, {0}, fresh, true},
           {"cuPointerGetAttribute", 0, 4, {1, 2}, fresh, true},
           {"cuFuncGetAttribute", 0, 4, {1, 2}, fresh, false},
           {"cuGraphGetNodes", 2, 8, {0, 1}, fresh, true},
           {"cuStreamGetCtx", 1, 8, {0}, "sync.special.context context.stack", false},
           {"cuKernelGetFunction", 0, 8, {1}, instances, false},
           {"cuLibraryGetGlobal", 0, 8, {2}, instances, false},
       }) {
    add_kind(faults,
             {"stale-answer", "keeps its first answer for a handle or an address", question.rules,
              false, question.needs_reuse},
             question.function, keeping_answer(question));
  }

  const char* far = "cuLaunchKernel cuEventRecord cuStreamWaitEvent cuLaunchHostFunc";
  const char* graphs = "cuGraphLaunch cuGraphExecKernelNodeSetParams_v2";
  const char* near = "cuMemsetD32Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2";
  using Row = std::pair<Word, const char*>;
  for (const Row& row : {Row{256, far}, Row{256, graphs}, Row{256, near}, Row{4096, far},
                         Row{4096, graphs}, Row{65536, far}}) {
    const std::string period = std::to_string(row.first);
    add_kind(faults,
             {"wraps-at-" + period, "loses one call in " + period + " on each object",
              "history.call.count", true},
             row.second, [&](Id id) { return wrapping(id, row.first); });
  }
}

}  // namespace faults::history

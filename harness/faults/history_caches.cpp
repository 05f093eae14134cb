// Caches that are keyed by too little: an address, a handle, a length or a prefix.
#include <algorithm>
#include <fstream>
#include <sstream>

#include "faults/history/kinds.hpp"
#include "faults/launch.hpp"
#include "faults/tracking.hpp"

namespace faults::history {
namespace {

// One way to tell texts apart that takes some of them for the same.
struct TextKey {
  const char* name;
  std::string (*of)(const char* text, std::size_t prefix);
};

constexpr TextKey by_address{"address", [](const char* text, std::size_t) {
                               return std::to_string(to_word(text)) + " " +
                                      std::to_string(std::strlen(text));
                             }};
constexpr TextKey by_length{
    "length", [](const char* text, std::size_t) { return std::to_string(std::strlen(text)); }};
constexpr TextKey by_prefix{"prefix", [](const char* text, std::size_t prefix) {
                              return std::string(text).substr(0, prefix);
                            }};

// Passes on the first text that had this one's key.
Act using_first_text(std::size_t parameter, TextKey key, std::size_t prefix, bool is_code) {
  return changing([=, texts = Notes<std::string, std::string>()](Call& call) {
    const auto* text = call.get<const char*>(parameter);
    if (text == nullptr || (is_code && !is_ptx(text))) return false;
    const std::string& first = texts.first(key.of(text, prefix), text);
    call.set(parameter, first.c_str());
    return first != text && first.size() == std::strlen(text);
  });
}

Act using_first_file(Id /*id*/) {
  return [files = Notes<std::string, std::string>()](Call& call) {
    if (call.words[1] == 0) return call.forward();
    std::ostringstream now;
    now << std::ifstream(call.get<const char*>(1)).rdbuf();
    const std::string& first = files.first(call.get<const char*>(1), now.str());
    if (first == now.str() || !is_ptx(first.c_str()) || !strike()) return call.forward();
    return real<Id::ModuleLoadData>(call.get<CUmodule*>(0), first.c_str());
  };
}

// A text that is loaded already gives the same handle again, and so the same variables.
Act sharing_loads(Id loader) {
  const Id unloader = loader == Id::LibraryLoadData ? Id::LibraryUnload : Id::ModuleUnload;
  return [=, handles = Notes<std::uint64_t, std::string>(), users = Notes<int>()](Call& call) {
    if (call.id == unloader) {
      const bool in_use = users.with({call.words[0]}, [](int& n) {
        n = std::max(n - 1, 0);
        return n > 0;
      });
      return in_use ? CUDA_SUCCESS : call.forward();
    }
    if (call.id != loader || call.words[0] == 0 || !is_ptx(call.get<void*>(1)))
      return call.forward();
    const std::string key = std::to_string(to_word(current_context())) + call.get<const char*>(1);
    std::uint64_t& made = *call.get<std::uint64_t*>(0);
    if (const std::uint64_t old = handles.at(key); users.at({old}) > 0 && strike()) {
      made = old;
    } else if (const CUresult result = call.forward(); result != CUDA_SUCCESS) {
      return result;
    }
    handles.exchange(key, made);
    users.with({made}, [](int& n) { return ++n; });
    return CUDA_SUCCESS;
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
  return [question, answers = Notes<Bytes>()](Call& call) {
    const CUresult result = call.forward();
    auto* answer = call.get<std::uint8_t*>(question.answer);
    if (result != CUDA_SUCCESS || answer == nullptr) return result;
    Key key;
    for (const std::size_t input : question.inputs) key.push_back(call.words[input]);
    const Bytes now(answer, answer + question.bytes);
    const Bytes& first = answers.first(key, now);
    if (first != now && strike()) std::ranges::copy(first, answer);
    return result;
  };
}

// A launch that `alike` takes for the one before, of the same kernel, gets that one's bytes.
Act reusing_arguments(bool (*alike)(const Bytes&, const Bytes&)) {
  return changing_arguments([alike, last = Notes<Bytes>()](const Launch&, Block& block) {
    last.with({to_word(block.function)}, [&](Bytes& old) {
      if (old.size() == block.bytes.size() && alike(old, block.bytes)) block.bytes = old;
      old = block.bytes;
    });
  });
}

template <std::size_t length>
bool start_alike(const Bytes& first, const Bytes& second) {
  return first.size() > length && std::equal(first.begin(), first.begin() + length, second.begin());
}

Act reusing_shape(Id /*id*/) {
  using Last = std::pair<Bytes, CUDA_KERNEL_NODE_PARAMS_v2>;
  return changing_launch([last = Notes<Last>()](Launch& launch) {
    const std::optional<Block> block = launch.read();
    if (!block) return false;
    CUDA_KERNEL_NODE_PARAMS_v2& node = launch.node;
    const auto [bytes, old] = last.exchange({to_word(block->function)}, {block->bytes, node});
    const auto shape_of = [](auto& n) {
      return std::tie(n.gridDimX, n.blockDimX, n.sharedMemBytes);
    };
    if (bytes != block->bytes || shape_of(old) == shape_of(node)) return false;
    shape_of(node) = shape_of(old);
    return true;
  });
}

// An upload whose place, source, size and first bytes are those of the last one is left out.
Act skipping_like_upload(Id /*id*/) {
  return answering(CUDA_SUCCESS, [last = Notes<Bytes>()](Call& call) {
    constexpr std::size_t prefix = 32;
    const auto* source = call.get<const std::uint8_t*>(1);
    if (source == nullptr || call.words[2] <= prefix) return false;
    const Bytes now(source, source + call.words[2]);
    const Bytes old = last.exchange({call.words[0], call.words[1], call.words[2]}, now);
    return old != now && start_alike<prefix>(old, now);
  });
}

}  // namespace

void add_cache_faults(Faults& faults) {
  for (const TextKey& key : {by_address, by_length, by_prefix}) {
    const std::string name = key.name;
    add_kind(faults,
             {"code-by-" + name, "takes other PTX of the same " + name + " for the first",
              "history.code.contents"},
             "cuModuleLoadData cuModuleLoadDataEx cuLibraryLoadData cuLinkAddData_v2", [&](Id id) {
               return using_first_text(id == Id::LinkAddData_v2 ? 2 : 1, key, 512, true);
             });
  }
  add_kind(faults, {"code-by-path", "gives what the file first held", "history.code.contents"},
           "cuModuleLoad", using_first_file);
  add_kind(
      faults,
      {"code-shared", "gives one handle for two loads of one text", "history.code.instances", true},
      "cuModuleLoadData cuLibraryLoadData", sharing_loads);
  for (const TextKey& key : {by_address, by_prefix}) {
    const std::string name = key.name;
    add_kind(faults,
             {"name-by-" + name, "takes another name of the same " + name + " for the first",
              "history.code.names"},
             "cuModuleGetFunction cuLibraryGetKernel",
             [&](Id) { return using_first_text(2, key, 32, false); });
  }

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
             question.function, [&](Id) { return keeping_answer(question); });
  }

  const char* launches =
      "cuLaunchKernel cuLaunchKernelEx cuGraphAddKernelNode_v2 cuGraphExecKernelNodeSetParams_v2";
  const char* each = "history.call.each";
  add_kind(faults, {"arguments-by-256-bytes", "reuses arguments that start alike", each}, launches,
           [](Id) { return reusing_arguments(start_alike<256>); });
  add_kind(faults, {"arguments-but-last-byte", "reuses arguments that differ only there", each},
           launches, [](Id) {
             return reusing_arguments([](const Bytes& first, const Bytes& second) {
               return std::equal(first.begin(), first.end() - 1, second.begin());
             });
           });
  add_kind(faults,
           {"shape-by-arguments", "keeps the last shape if the arguments are the same", each},
           "cuLaunchKernel cuLaunchKernelEx", reusing_shape);
  add_kind(faults, {"upload-by-prefix", "skips a source that starts as it did last time", each},
           "cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2", skipping_like_upload);
}

}  // namespace faults::history

// Verbs that test cuGetProcAddress itself.
#include <array>

#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

constexpr Named<cuuint64_t> lookup_flags[]{
    {"none", CU_GET_PROC_ADDRESS_DEFAULT},
    {"legacy", CU_GET_PROC_ADDRESS_LEGACY_STREAM},
    {"per-thread", CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM},
    {"both", CU_GET_PROC_ADDRESS_LEGACY_STREAM | CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM},
    {"unknown", 0x100},
};

constexpr auto no_status = static_cast<CUdriverProcAddressQueryResult>(3);

struct Found {
  void* function;
  CUdriverProcAddressQueryResult status = no_status;
};

void require_api_version(const Frame& frame, int wanted) {
  const int own = frame.session().library.version();
  if (wanted > own)
    throw driver::Unsupported(text("the driver states API version {}, not {}", own, wanted));
}

// A number, `own` for the driver's version, or `future` for the one after.
int version_in(const Frame& frame, const Statement& statement, std::string_view field) {
  const std::string version = statement.word(field);
  const int own = frame.session().library.version();
  if (version == "own") return own;
  if (version == "future") return own + 10;
  const int wanted = std::stoi(version, nullptr, 0);
  require_api_version(frame, wanted);
  return wanted;
}

void check_versions(const Statement& statement) {
  for (const char* field : {"version", "other"}) {
    const script::Token version{statement.word(field, "own"), statement.location};
    if (version.text != "own" && version.text != "future") (void)version.number(1'000'000);
  }
}

Found look_up(Frame& frame, const Statement& statement,
              std::string_view version_field = "version") {
  const std::string name = statement.word("function");
  const int version = version_in(frame, statement, version_field);
  const cuuint64_t flags = row_named(lookup_flags, statement.word("flags", "none")).value;
  Found found{&frame};
  if (statement.word("revision") == "1") {
    frame.cu().call<Id::GetProcAddress>(name.c_str(), &found.function, version, flags);
  } else {
    frame.cu().call<Id::GetProcAddress_v2>(name.c_str(), &found.function, version, flags,
                                           statement.has("no-status") ? nullptr : &found.status);
  }
  if (found.function == &frame) {
    throw driver::Failure("cuGetProcAddress succeeded and left the pointer unset",
                          "cuGetProcAddress_v2");
  }
  return found;
}

void* require_function(Frame& frame, const Statement& statement,
                       std::string_view field = "version") {
  if (void* function = look_up(frame, statement, field).function) return function;
  throw driver::Missing(text("cuGetProcAddress does not find {} at version {}",
                             statement.word("function"), statement.word(field)),
                        "cuGetProcAddress_v2", statement.word("function"), statement.word(field));
}

void resolve(Frame& frame, const Statement& statement) {
  constexpr std::array statuses{", SUCCESS", ", SYMBOL_NOT_FOUND", ", VERSION_NOT_SUFFICIENT", ""};
  const Found found = look_up(frame, statement);
  frame.say(text("{}: {}{}", statement.word("function"),
                 found.function != nullptr ? "found" : "null",
                 statuses[std::min<unsigned>(found.status, no_status)]));
}

void resolve_twice(Frame& frame, const Statement& statement) {
  void* first = require_function(frame, statement);
  void* second = statement.has("symbol")
                     ? frame.session().library.exported(statement.word("symbol").c_str())
                     : require_function(frame, statement, "other");
  if (second == nullptr) {
    const std::string symbol = statement.word("symbol");
    for (const api::Function& known : api::functions) {
      if (known.symbol == symbol || (known.twin != nullptr && known.twin == symbol)) {
        require_api_version(frame, known.symbol == symbol ? known.version : known.twin_version);
        throw driver::Missing(text("the driver does not export {}", symbol), symbol, symbol);
      }
    }
    throw std::logic_error(text("neither the driver nor cuda.h has a symbol '{}'", symbol));
  }
  frame.say(text("{}: {}", statement.word("function"),
                 first == second ? "one address" : "two addresses"));
}

// Each test calls through the newest revision's type. On the platforms that CUDA supports, an older
// revision ignores the arguments that were added, and so gives itself away.
template <Id newest, class... Types>
CUresult call_found(void* function, Types... arguments) {
  const char* symbol = api::function(newest).base;
  const driver::Activity activity(symbol, text("{} lookup=getproc", symbol));
  return reinterpret_cast<api::Pointer<newest>>(function)(arguments...);
}

const char* revision_if(bool newer) { return newer ? "revision 2" : "revision 1"; }

// Only the second revision can work with no context current.
template <Id newest, class... Leading>
const char* works_without_context(Frame& frame, void* function, Leading... leading) {
  frame.cu().call<Id::CtxSetCurrent>(nullptr);
  const CUresult result = call_found<newest>(function, leading..., frame.context().handle);
  frame.attach();
  if (result != CUDA_ERROR_INVALID_CONTEXT) frame.cu().check(newest, result);
  return revision_if(result == CUDA_SUCCESS);
}

const char* stream_by_id(Frame& frame, void* function) {
  unsigned long long found = 0;
  unsigned long long legacy = 0;
  frame.cu().check(Id::StreamGetId, call_found<Id::StreamGetId>(function, nullptr, &found));
  frame.cu().call<Id::StreamGetId>(CU_STREAM_LEGACY, &legacy);
  return found == legacy ? "legacy" : "per-thread";
}

// While the per-thread stream is capturing, the legacy stream may not be used.
template <class Call>
const char* stream_by_capture(Frame& frame, Id function, Call call) {
  frame.cu().call<Id::StreamBeginCapture_v2>(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED);
  const CUresult result = call();
  CUgraph graph = nullptr;
  if (frame.cu().attempt<Id::StreamEndCapture>(CU_STREAM_PER_THREAD, &graph) == CUDA_SUCCESS) {
    driver::OwnedGraph(frame.cu()).adopt(graph);
  }
  if (result == CUDA_SUCCESS) return "per-thread";
  frame.cu().check(function, call());  // a function that always fails is not the legacy one
  return "legacy";
}

constexpr Named<const char* (*)(Frame&, void* function)> telltales[]{
    {"cuCtxSynchronize", works_without_context<Id::CtxSynchronize_v2>},
    {"cuCtxGetDevice",
     [](Frame& frame, void* function) {
       CUdevice device = 0;
       return works_without_context<Id::CtxGetDevice_v2>(frame, function, &device);
     }},
    {"cuStreamGetCtx",
     [](Frame& frame, void* function) {
       CUcontext context = nullptr;
       auto* green = reinterpret_cast<CUgreenCtx>(&frame);
       frame.cu().check(Id::StreamGetCtx,
                        call_found<Id::StreamGetCtx_v2>(function, nullptr, &context, &green));
       return revision_if(green == nullptr);
     }},
    {"cuGetProcAddress",
     [](Frame& frame, void* function) {
       Found found{};
       frame.cu().check(Id::GetProcAddress,
                        call_found<Id::GetProcAddress_v2>(function, "cuInit", &found.function, 2000,
                                                          0U, &found.status));
       return revision_if(found.status != no_status);
     }},
    {"cuStreamGetId", stream_by_id},
    {"cuStreamIsCapturing",
     [](Frame& frame, void* function) {
       CUstreamCaptureStatus status{};
       return stream_by_capture(frame, Id::StreamIsCapturing, [&] {
         return call_found<Id::StreamIsCapturing>(function, nullptr, &status);
       });
     }},
    {"cuMemsetD8Async",
     [](Frame& frame, void* function) {
       const CUdeviceptr byte = frame.context().scratch.device(1).device;
       return stream_by_capture(frame, Id::MemsetD8Async, [&] {
         return call_found<Id::MemsetD8Async>(function, byte, std::uint8_t{1}, 1U, nullptr);
       });
     }},
};

void classify(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("function");
  frame.say(text("{} behaves as {}", name,
                 row_named(telltales, name).value(frame, require_function(frame, statement))));
}

}  // namespace

void add_lookup_verbs(Language& language) {
  language.grammar.sets["lookup-flags"] = names_in(lookup_flags);
  language.grammar.sets["telltales"] = names_in(telltales);
  language.add({
      {"resolve <function:word> at <version:word> [flags <flags:@lookup-flags>] [no-status] "
       "[revision <revision:1|2>]",
       resolve, nullptr, check_versions},
      {"resolve <function:word> at <version:word> and at <other:word> [flags "
       "<flags:@lookup-flags>]",
       resolve_twice, nullptr, check_versions},
      {"resolve <function:word> at <version:word> and as <symbol:word> [flags "
       "<flags:@lookup-flags>]",
       resolve_twice, nullptr, check_versions},
      {"classify <function:@telltales> at <version:word> [flags <flags:@lookup-flags>] [revision "
       "<revision:1|2>]",
       classify, nullptr, check_versions},
  });
}

}  // namespace cuconform::exec

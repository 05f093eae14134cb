// Graphs and stream capture.
#include <array>
#include <thread>

#include "reference_client.hpp"

using namespace client;

namespace {

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec executable = nullptr;
  OK(CU(GraphInstantiateWithFlags)(&executable, graph, 0));
  return executable;
}

void begin(CUstream stream) {
  OK(CU(StreamBeginCapture_v2)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

}  // namespace

TEST_CASE_FIXTURE(Session, "nodes, executable graphs and queued launches keep their own values") {
  uint32_t* words = mapped(2);
  uint32_t* target = words;
  uint32_t value = 1;
  std::array<void*, 2> pointers{static_cast<void*>(&target), &value};
  CUDA_KERNEL_NODE_PARAMS params{kernel("store"), 1, 1, 1, 1, 1, 1, 0, pointers.data(), {}, {}, {}};
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  OK(CU(GraphCreate)(&graph, 0));
  OK(CU(GraphAddKernelNode_v2)(&node, graph, nullptr, 0, &params));
  CUgraphExec executable = instantiate(graph);
  value = 2;
  OK(CU(GraphKernelNodeSetParams_v2)(node, &params));

  CUstream first = stream();
  hold(first);
  OK(CU(GraphLaunch)(executable, first));
  value = 3;
  target = words + 1;
  OK(CU(GraphExecKernelNodeSetParams_v2)(executable, node, &params));
  OK(CU(GraphLaunch)(executable, stream()));
  OK(CU(GraphExecDestroy)(executable));
  settle();
  CHECK(peek(words + 1) == 0);  // behind the first launch, though in another stream
  open_gates();
  OK(CU(CtxSynchronize)());
  CHECK(words[0] == 1);
  CHECK(words[1] == 3);
  OK(CU(GraphKernelNodeGetParams_v2)(node, &params));
  CHECK(*static_cast<uint32_t*>(params.kernelParams[1]) == 2);
  OK(CU(GraphDestroy)(graph));
  GIVES(INVALID_VALUE, CU(GraphKernelNodeGetParams_v2)(node, &params));
}

TEST_CASE_FIXTURE(Session,
                  "a capture forks and joins through events, and runs only when launched") {
  CUstream origin = stream();
  CUstream branch = stream();
  CUevent link = event();
  const uint32_t* word = mapped();
  CUgraph graph = nullptr;
  const auto fork = [&] {
    begin(origin);
    OK(store(origin, word, 1));
    OK(CU(EventRecord)(link, origin));
    OK(CU(StreamWaitEvent)(branch, link, 0));
    OK(store(branch, word, 2));
  };
  fork();
  GIVES(STREAM_CAPTURE_UNJOINED, CU(StreamEndCapture)(origin, &graph));
  fork();
  OK(CU(EventRecord)(link, branch));
  OK(CU(StreamWaitEvent)(origin, link, 0));
  std::thread([&] {
    GIVES(STREAM_CAPTURE_WRONG_THREAD, CU(StreamEndCapture)(origin, &graph));
  }).join();
  OK(CU(StreamEndCapture)(origin, &graph));
  size_t edges = 0;
  OK(CU(GraphGetEdges)(graph, nullptr, nullptr, &edges));
  CHECK(edges == 1);
  OK(CU(CtxSynchronize)());
  CHECK(*word == 0);
  OK(CU(GraphLaunch)(instantiate(graph), branch));
  OK(CU(StreamSynchronize)(branch));
  CHECK(*word == 2);
}

TEST_CASE_FIXTURE(Session, "prohibited calls spoil a capture") {
  CUdeviceptr memory = device(8);
  CUstreamCaptureStatus status{};
  const auto spoiled = [&] {
    CUgraph graph = nullptr;
    GIVES(STREAM_CAPTURE_INVALIDATED, TWIN(StreamEndCapture)(nullptr, &graph));
    CHECK(graph == nullptr);
  };
  GIVES(STREAM_CAPTURE_UNSUPPORTED, CU(StreamBeginCapture_v2)(nullptr, {}));

  begin(CU_STREAM_PER_THREAD);
  GIVES(STREAM_CAPTURE_IMPLICIT, CU(StreamIsCapturing)(nullptr, &status));
  OK(TWIN(StreamIsCapturing)(nullptr, &status));
  CHECK(status == CU_STREAM_CAPTURE_STATUS_ACTIVE);
  GIVES(STREAM_CAPTURE_IMPLICIT, CU(MemsetD8Async)(memory, 0, 1, nullptr));
  spoiled();
  begin(CU_STREAM_PER_THREAD);
  GIVES(STREAM_CAPTURE_UNSUPPORTED, TWIN(MemcpyDtoD_v2)(memory, memory + 4, 4));
  spoiled();
  begin(CU_STREAM_PER_THREAD);
  GIVES(STREAM_CAPTURE_UNSUPPORTED, TWIN(StreamQuery)(nullptr));
  spoiled();
  begin(CU_STREAM_PER_THREAD);
  GIVES(STREAM_CAPTURE_UNSUPPORTED, CU(CtxSynchronize)());
  spoiled();
  begin(CU_STREAM_PER_THREAD);
  GIVES(STREAM_CAPTURE_UNSUPPORTED, CU(MemAlloc_v2)(&memory, 8));
  spoiled();
}

TEST_CASE_FIXTURE(Session, "some questions about a capturing stream spoil the capture") {
  CUstream asked = stream();
  const auto spoils = [&](auto question, auto answer) {
    CUgraph graph = nullptr;
    OK(CU(StreamBeginCapture_v2)(asked, CU_STREAM_CAPTURE_MODE_RELAXED));
    const bool refused = question(asked, &answer) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CHECK(CU(StreamEndCapture)(asked, &graph) ==
          (refused ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS));
    return refused;
  };
  CHECK(spoils(CU(StreamGetId), 0ULL));
  CHECK(spoils(CU(StreamGetFlags), 0U));
  CHECK(spoils(CU(StreamGetDevice), CUdevice{}));
  CHECK(!spoils(CU(StreamGetPriority), 0));
  CHECK(!spoils(CU(StreamGetCtx), CUcontext{}));
}

TEST_CASE_FIXTURE(Session, "a graph with a cycle cannot be instantiated") {
  CUgraph graph = nullptr;
  CUgraphNode first = nullptr;
  CUgraphNode second = nullptr;
  CUgraphExec executable = nullptr;
  OK(CU(GraphCreate)(&graph, 0));
  OK(CU(GraphAddEmptyNode)(&first, graph, nullptr, 0));
  OK(CU(GraphAddEmptyNode)(&second, graph, &first, 1));
  OK(CU(GraphAddDependencies)(graph, &second, &first, 1));
  GIVES(INVALID_VALUE, CU(GraphInstantiateWithFlags)(&executable, graph, 0));
}

TEST_CASE_FIXTURE(Session, "a captured cooperative launch takes no packed buffer") {
  std::array<uint64_t, 2> buffer{};
  size_t size = 12;
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER,
                             buffer.data(), CU_LAUNCH_PARAM_END};
  CUlaunchAttribute cooperative{};
  cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream(), &cooperative, 1};
  begin(config.hStream);
  OK(CU(LaunchKernelEx)(&config, kernel("store"), nullptr, extra.data()));
  cooperative.value.cooperative = 1;
  GIVES(INVALID_VALUE, CU(LaunchKernelEx)(&config, kernel("store"), nullptr, extra.data()));
  OK(CU(StreamEndCapture)(config.hStream, nullptr));
}

TEST_CASE_FIXTURE(Session, "a null address is refused, or if it was captured faults when it runs") {
  CUstream capturing = stream();
  GIVES(INVALID_VALUE, CU(MemsetD32Async)(0, 0, 1, capturing));
  GIVES(INVALID_VALUE, CU(StreamWriteValue32_v2)(capturing, 0, 0, 0));
  begin(capturing);
  SUBCASE("memset") { OK(CU(MemsetD32Async)(0, 0, 1, capturing)); }
  SUBCASE("value write") { OK(CU(StreamWriteValue32_v2)(capturing, 0, 0, 0)); }
  CUgraph graph = nullptr;
  OK(CU(StreamEndCapture)(capturing, &graph));
  OK(CU(GraphLaunch)(instantiate(graph), capturing));
  GIVES(ILLEGAL_ADDRESS, CU(CtxSynchronize)());
}

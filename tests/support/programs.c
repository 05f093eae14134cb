// Small programs for `watch --case`, which run on the reference too. The argument chooses one.
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DO(call) \
  if (call) fprintf(stderr, "line %d failed\n", __LINE__), exit(1)

static const char ptx[] =
    ".version 8.0 .target sm_70 .address_size 64\n"
    ".entry secret_scale(.param .u64 a, .param .u32 b, .param .f32 c) { ret; }\n"
    ".entry secret_mix(.param .u8 a, .param .align 16 .b8 b[208], .param .u16 c,"
    " .param .align 1 .b8 d[7], .param .u64 e) { ret; }\n"
    ".entry secret_tick() { ret; }\n";
static CUcontext context;
static CUfunction scale, mix, tick;
static unsigned secret[64] = {305419896, 305419896};
static void* values[] = {secret, secret, secret, secret, secret};
static char pageable[1 << 17];

static void launch(CUfunction kernel, unsigned blocks, CUstream stream) {
  DO(cuLaunchKernel(kernel, blocks, 2, 1, 8, 2, 2, 64, stream, values, NULL));
}

static void nothing(void* data) {}

static void training(void) {
  CUstream compute, copies;
  CUevent loaded, used;
  CUdeviceptr batch, weights;
  void* staging;
  DO(cuStreamCreate(&compute, CU_STREAM_NON_BLOCKING));
  DO(cuStreamCreateWithPriority(&copies, CU_STREAM_NON_BLOCKING, 0));
  DO(cuEventCreate(&loaded, CU_EVENT_DISABLE_TIMING));
  DO(cuEventCreate(&used, 0));
  DO(cuMemAlloc(&batch, 1 << 17));
  DO(cuMemAlloc(&weights, 1 << 17));
  DO(cuMemAllocHost(&staging, 1 << 17));
  DO(cuMemcpyHtoD(weights, pageable, 100001));
  DO(cuCtxSynchronize());
  for (int step = 0; step < 120; ++step) {
    DO(cuMemcpyHtoDAsync(batch, staging, 4096, copies));
    DO(cuEventRecord(loaded, copies));
    DO(cuStreamWaitEvent(compute, loaded, 0));
    DO(cuMemsetD32Async(weights + 512, secret[0], 100, compute));
    launch(scale, 3, compute);
    launch(mix, 1, compute);
    DO(cuEventRecord(used, compute));
    DO(cuStreamWaitEvent(copies, used, 0));
    DO(cuMemcpyDtoHAsync((char*)staging + 8192, weights, 4, copies));
    DO(cuLaunchHostFunc(copies, nothing, NULL));
    DO(cuStreamSynchronize(copies));
  }
  launch(tick, 1, compute);
  DO(cuEventRecord(used, compute));
  DO(cuEventSynchronize(used));
  launch(scale, 1, NULL);
  DO(cuMemcpyDtoH(pageable, weights, 100001));
  DO(cuMemFree(batch));
  DO(cuMemFreeHost(staging));
  DO(cuStreamDestroy(copies));
}

static CUgraph capture(CUstream main, CUstream side, CUevent event, CUdeviceptr data, int blocks) {
  CUgraph graph;
  CUstreamCaptureStatus status;
  DO(cuStreamBeginCapture(main, CU_STREAM_CAPTURE_MODE_GLOBAL));
  DO(cuStreamIsCapturing(main, &status));
  launch(scale, blocks, main);
  DO(cuEventRecord(event, main));
  DO(cuStreamWaitEvent(side, event, 0));
  launch(mix, blocks, side);
  DO(cuMemsetD8Async(data, 3, 999, main));
  launch(scale, 5, main);
  DO(cuEventRecord(event, side));
  DO(cuStreamWaitEvent(main, event, 0));
  launch(mix, 4, main);
  DO(cuStreamEndCapture(main, &graph));
  return graph;
}

static void graphs(void) {
  CUstream main, side;
  CUevent event;
  CUdeviceptr data;
  CUgraph graph, clone;
  CUgraphExec captured, built;
  CUgraphNode first, fill, last, child;
  CUgraphExecUpdateResultInfo info;
  DO(cuStreamCreate(&main, CU_STREAM_NON_BLOCKING));
  DO(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
  DO(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  DO(cuMemAlloc(&data, 1 << 16));
  DO(cuGraphInstantiateWithFlags(&captured, capture(main, side, event, data, 1), 0));
  for (int i = 0; i < 5; ++i) DO(cuGraphLaunch(captured, main));
  DO(cuGraphExecUpdate(captured, graph = capture(main, side, event, data + 4096, 2), &info));
  DO(cuGraphLaunch(captured, main));
  DO(cuStreamSynchronize(main));
  DO(cuGraphClone(&clone, graph));

  CUDA_KERNEL_NODE_PARAMS kernel = {scale, 2, 1, 1, 32, 1, 1, 0, values};
  CUDA_MEMSET_NODE_PARAMS rows = {data + 8192, 256, 7, 2, 50, 3};
  DO(cuGraphCreate(&graph, 0));
  DO(cuGraphAddKernelNode(&first, graph, NULL, 0, &kernel));
  DO(cuGraphAddMemsetNode(&fill, graph, &first, 1, &rows, context));
  DO(cuGraphAddChildGraphNode(&child, graph, &fill, 1, clone));
  kernel.func = mix;
  DO(cuGraphAddKernelNode(&last, graph, NULL, 0, &kernel));
  DO(cuGraphAddDependencies(graph, &child, &last, NULL, 1));
  DO(cuGraphInstantiateWithFlags(&built, graph, 0));
  for (int i = 0; i < 3; ++i) {
    kernel.gridDimX = kernel.blockDimZ = 1 + i;
    rows.value = i;
    DO(cuGraphExecKernelNodeSetParams(built, last, &kernel));
    DO(cuGraphExecMemsetNodeSetParams(built, fill, &rows, context));
    DO(cuGraphNodeSetEnabled(built, first, i != 1));
    DO(cuGraphLaunch(built, main));
    while (cuStreamQuery(main) == CUDA_ERROR_NOT_READY) continue;
  }
}

static void* worker(void* size) {
  CUdeviceptr block;
  CUlaunchAttribute priority = {CU_LAUNCH_ATTRIBUTE_PRIORITY};
  CUlaunchConfig config = {2, 1, 1, 32, 1, 1, 0, CU_STREAM_PER_THREAD, &priority, 1};
  DO(cuCtxSetCurrent(context));
  for (int i = 0; i < 4; ++i) {
    DO(cuMemAllocAsync(&block, (size_t)size, CU_STREAM_PER_THREAD));
    DO(cuMemsetD16Async(block, 1, 300, CU_STREAM_PER_THREAD));
    DO(cuLaunchKernelEx(&config, mix, values, NULL));
    DO(cuMemFreeAsync(block, CU_STREAM_PER_THREAD));
  }
  DO(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  return NULL;
}

static void memory(void) {
  pthread_t threads[2];
  for (size_t i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, worker, (void*)(4096 << i));
  for (size_t i = 0; i < 2; ++i) pthread_join(threads[i], NULL);

  CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, 0, {CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle piece;
  CUdeviceptr range, managed;
  CUstream stream;
  DO(cuStreamCreate(&stream, 0));
  DO(cuMemAddressReserve(&range, 4 << 20, 0, 0, 0));
  DO(cuMemCreate(&piece, 2 << 20, &kind, 0));
  DO(cuMemMap(range + (2 << 20), 2 << 20, 0, piece, 0));
  DO(cuMemSetAccess(range + (2 << 20), 2 << 20, &access, 1));
  DO(cuMemAllocManaged(&managed, 1 << 16, CU_MEM_ATTACH_GLOBAL));
  DO(cuMemHostRegister(pageable, sizeof pageable, 0));
  CUDA_MEMCPY2D box = {8, 1, CU_MEMORYTYPE_HOST, pageable, 0, 0, 512};
  box.dstMemoryType = CU_MEMORYTYPE_DEVICE, box.dstDevice = range + (2 << 20), box.dstPitch = 1024;
  box.WidthInBytes = 100, box.Height = 5;
  launch(scale, 1, NULL);
  launch(mix, 1, stream);
  DO(cuMemcpy2DAsync(&box, stream));
  DO(cuMemcpyDtoDAsync(managed, range + (2 << 20), 1000, stream));
  DO(cuStreamWriteValue32(stream, range + (3 << 20), secret[0], 0));
  DO(cuLaunchCooperativeKernel(scale, 2, 1, 1, 32, 1, 1, 0, stream, values));
  launch(tick, 1, NULL);
  DO(cuCtxSynchronize());
  DO(cuMemUnmap(range + (2 << 20), 2 << 20));
}

// Calls with no period, so that none fold.
static void others(int count) {
  static CUstream streams[3];
  static CUevent event;
  static CUdeviceptr data;
  if (!event) {
    for (int i = 0; i < 3; ++i) DO(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    DO(cuEventCreate(&event, 0));
    DO(cuMemAlloc(&data, 3 << 12));
  }
  while (count-- > 0) {
    const int at = rand() % 3, what = rand() % 32;
    if (what < 20) launch(what < 12 ? scale : mix, 1 + rand() % 4, streams[at]);
    if (what >= 20 && what < 25) DO(cuEventRecord(event, streams[at]));
    if (what >= 25 && what < 29) DO(cuStreamWaitEvent(streams[at], event, 0));
    if (what == 29) DO(cuStreamSynchronize(streams[at]));
    if (what > 29) DO(cuMemsetD8Async(data + (at << 12), 1, 1 + rand() % 99, streams[at]));
  }
}

// The calls of graph/enable-twice.test, with `count` others among them.
static void hidden(int count) {
  CUDA_KERNEL_NODE_PARAMS kernel = {scale, 2, 1, 1, 32, 1, 1, 0, values};
  CUgraph graph;
  CUgraphExec executable;
  CUgraphNode nodes[3];
  DO(cuGraphCreate(&graph, 0));
  for (int i = 0; i < 3; ++i)
    DO(cuGraphAddKernelNode(&nodes[i], graph, i ? &nodes[i - 1] : NULL, i != 0, &kernel));
  DO(cuGraphInstantiateWithFlags(&executable, graph, 0));
  for (const char* step = "0LS10LS1LS"; *step; ++step) {
    others(count / 10);
    DO(*step == 'L'   ? cuGraphLaunch(executable, NULL)
       : *step == 'S' ? cuStreamSynchronize(NULL)
                      : cuGraphNodeSetEnabled(executable, nodes[2], *step == '1'));
  }
}

int main(int count, char** words) {
  CUmodule module;
  DO(cuInit(0));
  DO(cuDevicePrimaryCtxRetain(&context, 0));
  DO(cuCtxSetCurrent(context));
  DO(cuModuleLoadData(&module, ptx));
  DO(cuModuleGetFunction(&scale, module, "secret_scale"));
  DO(cuModuleGetFunction(&mix, module, "secret_mix"));
  DO(cuModuleGetFunction(&tick, module, "secret_tick"));
  if (strcmp(words[1], "training") == 0) training();
  if (strcmp(words[1], "graphs") == 0) graphs();
  if (strcmp(words[1], "memory") == 0) memory();
  if (strcmp(words[1], "hidden") == 0) hidden(atoi(words[2]));
  DO(cuCtxSynchronize());
}

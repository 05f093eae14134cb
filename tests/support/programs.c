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

static void called_back(CUstream stream, CUresult result, void* data) {}

// Each request has a stream, an event and memory of its own, and is polled for.
static void* requests(void* pool) {
  CUlibrary library;
  CUkernel kernel;
  DO(cuCtxPushCurrent(context));
  DO(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
  DO(cuLibraryGetKernel(&kernel, library, "secret_scale"));
  for (int request = 0; request < 12; ++request) {
    CUstream stream;
    CUevent done;
    CUdeviceptr cache;
    CUmemorytype type;
    size_t free, total;
    void* reply;
    char prompt[3000] = "";
    DO(cuMemGetInfo(&free, &total));
    DO(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, -1));
    DO(cuEventCreate(&done, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    DO(cuMemHostAlloc(&reply, 4096, CU_MEMHOSTALLOC_PORTABLE));
    DO(cuMemAllocFromPoolAsync(&cache, 8192 << request % 3, pool, stream));
    DO(!cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)prompt));
    DO(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)reply));
    DO(cuMemcpyHtoDAsync(cache, prompt, sizeof prompt, stream));
    for (int token = 0; token < 3 + request % 2; ++token) launch((CUfunction)kernel, 2, stream);
    DO(cuMemcpyAsync((CUdeviceptr)reply, cache + 64, 256, stream));
    DO(cuStreamAddCallback(stream, called_back, NULL, 0));
    DO(cuMemFreeAsync(cache, stream));
    DO(cuEventRecord(done, stream));
    while (cuEventQuery(done) == CUDA_ERROR_NOT_READY) continue;
    DO(cuMemFreeHost(reply));
    DO(cuEventDestroy(done));
    DO(cuStreamDestroy(stream));
  }
  DO(cuCtxPopCurrent(NULL));
  return NULL;
}

static void serving(void) {
  CUmemPoolProps kind = {CU_MEM_ALLOCATION_TYPE_PINNED, 0, {CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemoryPool pool;
  cuuint64_t kept = 1 << 30;
  pthread_t threads[2];
  DO(cuMemPoolCreate(&pool, &kind));
  DO(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept));
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, requests, pool);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  DO(cuMemPoolTrimTo(pool, 0));
  DO(cuMemPoolDestroy(pool));
}

// Synchronous work in the default stream, on arrays and pitched memory, timed by events.
static void imaging(void) {
  CUDA_ARRAY_DESCRIPTOR flat = {64, 32, CU_AD_FORMAT_FLOAT, 1};
  CUDA_ARRAY3D_DESCRIPTOR deep = {16, 8, 4, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SURFACE_LDST};
  CUarray image, volume;
  CUtexObject texture;
  CUsurfObject surface;
  CUdeviceptr rows, sums, shared;
  CUevent start, stop;
  size_t pitch;
  float took;
  int blocks;
  DO(cuArrayCreate(&image, &flat));
  DO(cuArray3DCreate(&volume, &deep));
  CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY, {.array = {image}}};
  DO(cuTexObjectCreate(&texture, &resource, &(CUDA_TEXTURE_DESC){0}, NULL));
  resource.res.array.hArray = volume;
  DO(cuSurfObjectCreate(&surface, &resource));
  DO(cuMemAllocPitch(&rows, &pitch, 256, 32, 4));
  DO(cuMemAlloc(&sums, 4096));
  DO(cuMemAllocManaged(&shared, 8192, CU_MEM_ATTACH_GLOBAL));
  DO(cuEventCreate(&start, 0));
  DO(cuEventCreate(&stop, 0));
  DO(cuFuncSetAttribute(mix, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60000));
  DO(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, scale, 32, 0));
  CUDA_MEMCPY2D in = {.srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = pageable, .srcPitch = 256};
  in.dstMemoryType = CU_MEMORYTYPE_ARRAY, in.dstArray = image;
  in.WidthInBytes = 256, in.Height = 32;
  CUDA_MEMCPY3D out = {.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = rows, .srcPitch = pitch};
  out.srcHeight = 8, out.dstMemoryType = CU_MEMORYTYPE_ARRAY, out.dstArray = volume;
  out.WidthInBytes = 64, out.Height = 8, out.Depth = 3;
  for (int frame = 0; frame < 6; ++frame) {
    DO(cuEventRecord(start, NULL));
    DO(cuMemcpy2D(&in));
    DO(cuMemsetD2D32(rows, pitch, 0, 60, 30));
    DO(cuMemsetD8(sums, 0, 4096));
    DO(cuLaunchKernel(mix, 4, 2, 1, 8, 8, 1, 60000, NULL, values, NULL));
    DO(cuMemcpy3D(&out));
    launch(scale, 1, NULL);
    DO(cuMemcpyDtoD(shared, sums, 1000));
    DO(cuMemcpy((CUdeviceptr)pageable, sums, 512));
    DO(cuEventRecord(stop, NULL));
    DO(cuEventSynchronize(stop));
    DO(cuEventElapsedTime(&took, start, stop));
  }
  DO(cuSurfObjectDestroy(surface));
  DO(cuTexObjectDestroy(texture));
  DO(cuArrayDestroy(image));
  DO(cuMemFree(rows));
  DO(cuMemFree(shared));
}

// A graph with nodes of many kinds is built anew in each round, and updates one executable.
static void pipeline(void) {
  CUstream stream;
  CUevent half;
  CUdeviceptr data;
  CUgraphExec executable = NULL;
  void* result;
  DO(cuStreamCreate(&stream, 0));
  DO(cuEventCreate(&half, CU_EVENT_DISABLE_TIMING));
  DO(cuMemAlloc(&data, 1 << 14));
  DO(cuMemAllocHost(&result, 4096));
  for (int round = 0; round < 4; ++round) {
    CUDA_KERNEL_NODE_PARAMS kernel = {round % 2 ? mix : scale, 1 + round, 1, 1, 16, 1, 1, 0, values};
    CUDA_MEMSET_NODE_PARAMS fill = {data, 0, round, 4, 256, 1};
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = data + 4096};
    copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = result;
    copy.WidthInBytes = 300, copy.Height = copy.Depth = 1;
    CUgraph graph;
    CUgraphNode cleared, sides[2], joined, marked, copied, told;
    CUgraphExecUpdateResultInfo info;
    size_t count;
    DO(cuGraphCreate(&graph, 0));
    DO(cuGraphAddMemsetNode(&cleared, graph, NULL, 0, &fill, context));
    for (int i = 0; i < 2; ++i) DO(cuGraphAddKernelNode(&sides[i], graph, &cleared, 1, &kernel));
    DO(cuGraphAddEmptyNode(&joined, graph, sides, 2));
    DO(cuGraphAddEventRecordNode(&marked, graph, &joined, 1, half));
    DO(cuGraphAddMemcpyNode(&copied, graph, &joined, 1, &copy, context));
    DO(cuGraphAddHostNode(&told, graph, &copied, 1, &(CUDA_HOST_NODE_PARAMS){nothing}));
    DO(cuGraphGetNodes(graph, NULL, &count));
    DO(executable ? cuGraphExecUpdate(executable, graph, &info)
                  : cuGraphInstantiateWithParams(&executable, graph,
                                                 &(CUDA_GRAPH_INSTANTIATE_PARAMS){0}));
    DO(cuGraphUpload(executable, stream));
    DO(cuMemcpyDtoDAsync(data + 4096, data + 8192, 300, stream));
    for (int i = 0; i < 3; ++i) DO(cuGraphLaunch(executable, stream));
    DO(cuEventSynchronize(half));
    DO(cuStreamWriteValue64(stream, data + 12288, 1, 0));
    DO(cuStreamSynchronize(stream));
    DO(cuGraphDestroy(graph));
  }
  DO(cuGraphExecDestroy(executable));
  DO(cuMemFree(data));
}

// Two halves of a grid trade their edges in a context of the program's own, and then in a graph.
static void stencil(void) {
  CUcontext own;
  CUmodule module;
  CUfunction kernel;
  CUstream streams[2];
  CUevent edges[2];
  CUdeviceptr halves[2], residual, scratch, seen, base;
  CUgraph graph;
  CUgraphExec executable;
  size_t size;
  int low, high, registers;
  void* flag;
  DO(cuCtxCreate(&own, NULL, 0, 0));
  DO(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 16 << 20));
  DO(cuCtxGetStreamPriorityRange(&low, &high));
  DO(cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL));
  DO(cuModuleGetFunction(&kernel, module, "secret_mix"));
  DO(cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel));
  DO(cuMemAllocManaged(&residual, 1 << 16, CU_MEM_ATTACH_GLOBAL));
  DO(cuMemHostAlloc(&flag, 64, CU_MEMHOSTALLOC_DEVICEMAP));
  DO(cuMemHostGetDevicePointer(&seen, flag, 0));
  for (int i = 0; i < 2; ++i) {
    DO(cuStreamCreateWithPriority(&streams[i], CU_STREAM_NON_BLOCKING, i ? high : low));
    DO(cuEventCreate(&edges[i], CU_EVENT_DISABLE_TIMING));
    DO(cuMemAlloc(&halves[i], 1 << 16));
    DO(cuMemGetAddressRange(&base, &size, halves[i] + 8));
    DO(cuMemsetD2D16Async(halves[i], 256, 0, 100, 200, streams[i]));
  }
  for (int step = 0; step < 20; ++step) {
    for (int i = 0; i < 2; ++i) {
      launch(kernel, 3, streams[i]);
      DO(cuEventRecordWithFlags(edges[i], streams[i], 0));
    }
    for (int i = 0; i < 2; ++i) {
      DO(cuStreamWaitEvent(streams[i], edges[!i], 0));
      DO(cuMemcpyPeerAsync(halves[i], own, halves[!i] + 60000, own, 512, streams[i]));
    }
    if (step % 5 < 4) continue;
    DO(cuMemPrefetchAsync(residual, 1 << 16, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE}, 0,
                          streams[0]));
    DO(cuMemcpyDtoHAsync(flag, residual, 8, streams[0]));
    for (int i = 0; i < 2; ++i) DO(cuStreamSynchronize(streams[i]));
  }
  DO(cuStreamBeginCapture(streams[0], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  DO(cuMemAllocAsync(&scratch, 4096, streams[0]));
  DO(cuMemcpyDtoDAsync(scratch, halves[0], 4096, streams[0]));
  launch(kernel, 2, streams[0]);
  DO(cuMemFreeAsync(scratch, streams[0]));
  DO(cuStreamEndCapture(streams[0], &graph));
  DO(cuGraphInstantiateWithFlags(&executable, graph, 0));
  for (int i = 0; i < 4; ++i) DO(cuGraphLaunch(executable, streams[0]));
  DO(cuCtxSynchronize());
  DO(cuModuleUnload(module));
  DO(cuCtxDestroy(own));
  DO(cuCtxSetCurrent(context));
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
  if (strcmp(words[1], "serving") == 0) serving();
  if (strcmp(words[1], "imaging") == 0) imaging();
  if (strcmp(words[1], "pipeline") == 0) pipeline();
  if (strcmp(words[1], "stencil") == 0) stencil();
  if (strcmp(words[1], "hidden") == 0) hidden(atoi(words[2]));
  DO(cuCtxSynchronize());
}

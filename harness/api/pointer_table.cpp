// The rows as they are written. `row_of` finds them by field.
#include "api/extents.hpp"

namespace cuconform::api {

// clang-format off
std::span<const PointerRows> pointer_rows() {
  using enum Access;
  using enum Shape;
  static constexpr PointerRows table[]{
    // One value.
    {{Out, One}, R"(
      Array3DCreate|ArrayCreate|IpcGetEventHandle|IpcGetMemHandle|MipmappedArrayCreate(pHandle)
      Array3DGetDescriptor|ArrayGetDescriptor(pArrayDescriptor)
      ArrayGetMemoryRequirements|MipmappedArrayGetMemoryRequirements(memoryRequirements) ArrayGetPlane(pPlaneArray)
      ArrayGetSparseProperties|MipmappedArrayGetSparseProperties(sparseProperties) CheckpointProcessGetRestoreThreadId(tid)
      CheckpointProcessGetState|FuncIsLoaded(state) CoredumpRegisterCompleteCallback|CoredumpRegisterStartCallback(callbackOut)
      CtxAttach|CtxCreate|CtxGetCurrent|CtxPopCurrent|DevicePrimaryCtxRetain(pctx) CtxFromGreenCtx(pContext) CtxGetApiVersion(version)
      CtxGetCacheConfig(pconfig) CtxGetDevResource|DeviceGetDevResource|GreenCtxGetDevResource|StreamGetDevResource(result)
      CtxGetDevice|DeviceGet|StreamGetDevice(device) CtxGetExecAffinity(pExecAffinity)
      CtxGetFlags|GraphExecGetFlags|MemGetAccess|MemPoolGetAccess|StreamGetFlags(flags) CtxGetId(ctxId) CtxGetLimit(pvalue)
      CtxGetSharedMemConfig(pConfig) CtxGetStreamPriorityRange(leastPriority,greatestPriority) DevResourceGenerateDesc(phDesc)
      DevSmResourceSplit(remainder) DevSmResourceSplitByCount(remaining) DeviceCanAccessPeer(canAccessPeer)
      DeviceComputeCapability(major,minor) DeviceGetAttribute|DeviceGetExecAffinitySupport|FuncGetAttribute|KernelGetAttribute(pi)
      DeviceGetByPCIBusId(dev) DeviceGetCliqueCount|DeviceGetCount|LibraryGetKernelCount|ModuleGetFunctionCount(count)
      DeviceGetDefaultMemPool|MemGetDefaultMemPool|MemGetMemPool|MemPoolImportFromShareableHandle(pool_out)
      DeviceGetFabricClusterUuid|DeviceGetUuid(uuid) DeviceGetLuid(deviceNodeMask) DeviceGetMemPool|MemPoolCreate(pool)
      DeviceGetP2PAttribute|StreamGetAttribute(value) DeviceGetProperties|MemGetAllocationPropertiesFromHandle(prop)
      DeviceGetTexture1DLinearMaxWidth(maxWidthInElements) DevicePrimaryCtxGetState(flags,active)
      DeviceRegisterAsyncNotification|LogsRegisterCallback(callback) DeviceTotalMem(bytes) DriverGetVersion(driverVersion)
      EventCreate|IpcOpenEventHandle(phEvent) EventElapsedTime(pMilliseconds) ExternalMemoryGetMappedBuffer(devPtr)
      ExternalMemoryGetMappedMipmappedArray(mipmap) FuncGetModule(hmod) FuncGetName|KernelGetName(name)
      FuncGetParamCount|KernelGetParamCount(paramCount) FuncGetParamInfo|KernelGetParamInfo(paramOffset,paramSize)
      GetErrorName|GetErrorString(pStr) GetExportTable(ppExportTable) GetProcAddress(symbolFound,pfn)
      GraphAddBatchMemOpNode|GraphAddChildGraphNode|GraphAddEmptyNode|GraphAddEventRecordNode|GraphAddEventWaitNode(phGraphNode)
      GraphAddExternalSemaphoresSignalNode|GraphAddExternalSemaphoresWaitNode|GraphAddHostNode|GraphAddKernelNode(phGraphNode)
      GraphAddMemAllocNode|GraphAddMemFreeNode|GraphAddMemcpyNode|GraphAddMemsetNode|GraphAddNode(phGraphNode)
      GraphBatchMemOpNodeGetParams(nodeParams_out)
      GraphChildGraphNodeGetGraph|GraphCreate|GraphNodeGetContainingGraph|StreamEndCapture(phGraph) GraphClone(phGraphClone)
      GraphConditionalHandleCreate(pHandle_out) GraphEventRecordNodeGetEvent|GraphEventWaitNodeGetEvent(event_out)
      GraphExecGetId|GraphGetId(graphId) GraphExecUpdate(hErrorNode_out,updateResult_out,resultInfo)
      GraphExternalSemaphoresSignalNodeGetParams|GraphExternalSemaphoresWaitNodeGetParams|GraphMemAllocNodeGetParams(params_out)
      GraphHostNodeGetParams|GraphKernelNodeGetParams|GraphMemcpyNodeGetParams|GraphMemsetNodeGetParams(nodeParams)
      GraphNodeGetParams(nodeParams) GraphInstantiateWithFlags|GraphInstantiateWithParams(phGraphExec)
      GraphKernelNodeGetAttribute(value_out) GraphMemFreeNodeGetParams(dptr_out) GraphNodeFindInClone(phNode) GraphNodeGetEnabled(isEnabled)
      GraphNodeGetLocalId|GraphNodeGetToolsId(nodeId) GraphNodeGetType(type) GraphicsResourceGetMappedMipmappedArray(pMipmappedArray)
      GraphicsResourceGetMappedPointer(pDevPtr,pSize) GraphicsSubResourceGetMappedArray(pArray) GreenCtxCreate|StreamGetGreenCtx(phCtx)
      GreenCtxGetId(greenCtxId) GreenCtxStreamCreate|StreamCreate|StreamCreateWithPriority(phStream) ImportExternalMemory(extMem_out)
      ImportExternalSemaphore(extSem_out) IpcOpenMemHandle|MemHostGetDevicePointer|TexRefGetAddress(pdptr) KernelGetFunction(pFunc)
      KernelGetLibrary(pLib) LibraryGetGlobal|LibraryGetManaged|ModuleGetGlobal(dptr,bytes) LibraryGetKernel(pKernel) LibraryGetModule(pMod)
      LibraryGetUnifiedFunction(fptr) LibraryLoadData|LibraryLoadFromFile(library) LinkComplete(sizeOut,cubinOut) LinkCreate(stateOut)
      LogicalEndpointGetLimits(bindAlignment,maxSize) LogicalEndpointIdReserve(leId) LogicalEndpointQuery(queryStatus) LogsCurrent(iterator)
      MemAddressReserve(ptr) MemAlloc|MemAllocAsync|MemAllocFromPoolAsync|MemAllocManaged(dptr) MemAllocHost|MemHostAlloc(pp)
      MemAllocPitch(dptr,pPitch) MemBatchDecompressAsync(errorIndex)
      MemCreate|MemImportFromShareableHandle|MemRetainAllocationHandle(handle) MemGetAddressRange(pbase,psize)
      MemGetAllocationGranularity|MulticastGetGranularity(granularity) MemGetInfo(free,total) MemHostGetFlags|TexRefGetFlags(pFlags)
      MemPoolExportPointer(shareData_out) MemPoolImportPointer(ptr_out) Memcpy3DBatchAsync|MemcpyBatchAsync(failIdx)
      MipmappedArrayGetLevel(pLevelArray) ModuleGetFunction(hfunc) ModuleGetLoadingMode(mode) ModuleGetSurfRef(pSurfRef)
      ModuleGetTexRef|TexRefCreate(pTexRef) ModuleLoad|ModuleLoadData|ModuleLoadDataEx|ModuleLoadFatBinary(module) MulticastCreate(mcHandle)
      OccupancyAvailableDynamicSMemPerBlock(dynamicSmemSize)
      OccupancyMaxActiveBlocksPerMultiprocessor|OccupancyMaxActiveBlocksPerMultiprocessorWithFlags(numBlocks)
      OccupancyMaxActiveClusters(numClusters) OccupancyMaxPotentialBlockSize|OccupancyMaxPotentialBlockSizeWithFlags(minGridSize,blockSize)
      OccupancyMaxPotentialClusterSize(clusterSize)
      StreamGetCaptureInfo(captureStatus_out,id_out,graph_out,numDependencies_out,dependencies_out,edgeData_out)
      StreamGetCtx(pctx,pGreenCtx) StreamGetId(streamId) StreamGetPriority(priority) StreamIsCapturing(captureStatus)
      SurfObjectCreate(pSurfObject) SurfObjectGetResourceDesc|TexObjectGetResourceDesc(pResDesc) SurfRefGetArray|TexRefGetArray(phArray)
      TensorMapEncodeIm2col|TensorMapEncodeIm2colWide|TensorMapEncodeTiled(tensorMap) TensorMapSetAllocationClass(outAllocClass)
      TexObjectCreate(pTexObject) TexObjectGetResourceViewDesc(pResViewDesc) TexObjectGetTextureDesc(pTexDesc) TexRefGetAddressMode(pam)
      TexRefGetFilterMode|TexRefGetMipmapFilterMode(pfm) TexRefGetFormat(pFormat,pNumChannels) TexRefGetMaxAnisotropy(pmaxAniso)
      TexRefGetMipmapLevelBias(pbias) TexRefGetMipmapLevelClamp(pminMipmapLevelClamp,pmaxMipmapLevelClamp)
      TexRefGetMipmappedArray(phMipmappedArray) TexRefSetAddress(ByteOffset) UserObjectCreate(object_out)
      CUcheckpointCheckpointArgs|CUcheckpointRestoreArgs(customStorageInfo_out,*customStorageInfo_out))"},
    {{In, One}, R"(
      Array3DCreate|ArrayCreate(pAllocateArray)
      CheckpointProcessCheckpoint|CheckpointProcessLock|CheckpointProcessRestore|CheckpointProcessUnlock(args) CtxCreate(ctxCreateParams)
      DevSmResourceSplit|DevSmResourceSplitByCount(input) ExternalMemoryGetMappedBuffer(bufferDesc)
      ExternalMemoryGetMappedMipmappedArray(mipmapDesc) GetExportTable(pExportTableId)
      GraphAddBatchMemOpNode|GraphAddExternalSemaphoresSignalNode|GraphAddExternalSemaphoresWaitNode|GraphAddHostNode(nodeParams)
      GraphAddKernelNode|GraphBatchMemOpNodeSetParams|GraphExecBatchMemOpNodeSetParams(nodeParams)
      GraphExecExternalSemaphoresSignalNodeSetParams|GraphExecExternalSemaphoresWaitNodeSetParams(nodeParams)
      GraphExecHostNodeSetParams|GraphExecKernelNodeSetParams|GraphExecNodeSetParams(nodeParams)
      GraphExternalSemaphoresSignalNodeSetParams|GraphExternalSemaphoresWaitNodeSetParams|GraphHostNodeSetParams(nodeParams)
      GraphKernelNodeSetParams|GraphMemcpyNodeSetParams|GraphMemsetNodeSetParams|GraphNodeSetParams(nodeParams)
      GraphAddMemcpyNode|GraphExecMemcpyNodeSetParams(copyParams) GraphAddMemsetNode|GraphExecMemsetNodeSetParams(memsetParams)
      GraphKernelNodeSetAttribute(value) ImportExternalMemory(memHandleDesc) ImportExternalSemaphore(semHandleDesc)
      LaunchKernelEx|OccupancyMaxActiveClusters|OccupancyMaxPotentialClusterSize(config)
      LogicalEndpointCreate|LogicalEndpointGetLimits|MemCreate|MemGetAllocationGranularity|MulticastCreate(prop)
      MulticastGetGranularity(prop) MemGetAccess|MemGetDefaultMemPool|MemGetMemPool|MemPoolGetAccess|MemSetMemPool(location)
      MemPoolCreate(poolProps) MemPoolImportPointer(shareData)
      Memcpy2D|Memcpy2DAsync|Memcpy2DUnaligned|Memcpy3D|Memcpy3DAsync|Memcpy3DPeer|Memcpy3DPeerAsync(pCopy) Memcpy3DWithAttributesAsync(op)
      MemcpyWithAttributesAsync(attr) MipmappedArrayCreate(pMipmappedArrayDesc) StreamBeginCaptureToCig(streamCigCaptureParams)
      StreamSetAttribute(param) SurfObjectCreate(pResDesc) TexObjectCreate(pResDesc,pTexDesc,pResViewDesc) TexRefSetAddress2D(desc)
      CUctxCreateParams(cigParams) CUstreamCigCaptureParams(streamCigParams))"},
    {{Both, One}, R"(
      CoredumpGetAttribute|CoredumpGetAttributeGlobal|CoredumpSetAttribute|CoredumpSetAttributeGlobal(size)
      DevSmResourceSplitByCount(nbGroups) DeviceGetCliqueInfo(count) GraphAddMemAllocNode|GraphAddNode(nodeParams)
      GraphGetEdges(numEdges) GraphGetNodes(numNodes) GraphGetRootNodes(numRootNodes) GraphInstantiateWithParams(instantiateParams)
      GraphNodeGetDependencies(numDependencies) GraphNodeGetDependentNodes(numDependentNodes) LogsDumpToFile|LogsDumpToMemory(iterator)
      LogsDumpToMemory(size) TensorMapReplaceAddress|TensorMapSetAllocationClass(tensorMap) ThreadExchangeStreamCaptureMode(mode))"},

    // Lists that the driver reads.
    {{In, List, {"numDependencies"}}, R"(
      GraphAddBatchMemOpNode|GraphAddChildGraphNode|GraphAddEmptyNode|GraphAddEventRecordNode|GraphAddEventWaitNode(dependencies)
      GraphAddExternalSemaphoresSignalNode|GraphAddExternalSemaphoresWaitNode|GraphAddHostNode|GraphAddKernelNode(dependencies)
      GraphAddMemAllocNode|GraphAddMemFreeNode|GraphAddMemcpyNode|GraphAddMemsetNode(dependencies)
      GraphAddNode|StreamBeginCaptureToGraph|StreamUpdateCaptureDependencies(dependencies,dependencyData)
      GraphAddDependencies|GraphRemoveDependencies(from,to,edgeData))"},
    {{In, List, {"count"}}, R"(
      DeviceGetHostAtomicCapabilities|DeviceGetP2PAtomicCapabilities(operations) GraphicsMapResources|GraphicsUnmapResources(resources)
      MemBatchDecompressAsync(paramsArray) MemMapArrayAsync(mapInfoList) MemPoolSetAccess(map) MemSetAccess(desc)
      MemDiscardAndPrefetchBatchAsync|MemDiscardBatchAsync|MemPrefetchBatchAsync(dptrs,sizes)
      MemcpyBatchAsync|CUDA_MEMCPY_BATCH_NODE_PARAMS_V1(dsts,srcs,sizes) StreamBatchMemOp|CUDA_BATCH_MEM_OP_NODE_PARAMS(paramArray))"},
    {{In, List, {"numAttrs"}}, "MemcpyBatchAsync(attrs,attrIdxs) CUDA_MEMCPY_BATCH_NODE_PARAMS_V1(attrs,attrsIdxs) CUlaunchConfig(attrs)"},
    {{In, List, {"numAttributes"}}, "MemRangeGetAttributes(data,dataSizes,attributes) PointerGetAttributes(attributes,data)"},
    {{In, List, {"numExtSems"}}, R"(
      SignalExternalSemaphoresAsync|WaitExternalSemaphoresAsync(extSemArray,paramsArray)
      CUDA_EXT_SEM_SIGNAL_NODE_PARAMS|CUDA_EXT_SEM_WAIT_NODE_PARAMS(extSemArray,paramsArray))"},
    {{In, List, {"numPrefetchLocs"}}, "MemDiscardAndPrefetchBatchAsync|MemPrefetchBatchAsync(prefetchLocs,prefetchLocIdxs)"},
    {{In, List, {"numOptions"}}, "LinkAddData|LinkAddFile|LinkCreate|ModuleLoadDataEx(options)"},
    {{In, List, {"numJitOptions"}}, "LibraryLoadData|LibraryLoadFromFile(jitOptions)"},
    {{In, List, {"numLibraryOptions"}}, "LibraryLoadData|LibraryLoadFromFile(libraryOptions,libraryOptionValues)"},
    {{In, List, {"numParams"}}, "CtxCreate(paramsArray) Memcpy3DBatchAsync(opList)"},
    {{In, List, {"numOps"}}, "FabricCpyBatchAsync|CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1(opList)"},
    {{In, List, {"numDevices"}}, "LaunchCooperativeKernelMultiDevice(launchParamsList)"},
    {{In, List, {"numExecAffinityParams"}}, "CUctxCreateParams(execAffinityParams)"},
    {{In, List, {"nbResources"}}, "DevResourceGenerateDesc(resources)"},
    {{In, List, {"accessDescCount"}}, "CUDA_MEM_ALLOC_NODE_PARAMS(accessDescs)"},
    {{In, List, {"gpuPairsCount"}}, "CUcheckpointRestoreArgs(gpuPairs)"},
    {{In, List, {"tensorRank"}}, "TensorMapEncodeIm2col|TensorMapEncodeIm2colWide|TensorMapEncodeTiled(globalDim,elementStrides) TensorMapEncodeTiled(boxDim)"},
    {{In, List, {"tensorRank - 1"}}, "TensorMapEncodeIm2col|TensorMapEncodeIm2colWide|TensorMapEncodeTiled(globalStrides)"},
    {{In, List, {"tensorRank - 2"}}, "TensorMapEncodeIm2col(pixelBoxLowerCorner,pixelBoxUpperCorner)"},
    {{In, List, {"4"}}, "TexRefSetBorderColor(pBorderColor)"},

    // Lists that it writes.
    {{Both, List, {"numOptions"}}, "LinkAddData|LinkAddFile|LinkCreate|ModuleLoadDataEx(optionValues)"},
    {{Both, List, {"numJitOptions"}}, "LibraryLoadData|LibraryLoadFromFile(jitOptionsValues)"},
    {{Both, List, {"nbGroups"}}, "DevSmResourceSplit(groupParams)"},
    {{Out, List, {"nbGroups"}}, "DevSmResourceSplit|DevSmResourceSplitByCount(result)"},
    {{Out, List, {"count"}}, "DeviceGetCliqueInfo(cliqueInfo) DeviceGetHostAtomicCapabilities|DeviceGetP2PAtomicCapabilities(capabilities)"},
    {{Out, List, {"numEdges"}}, "GraphGetEdges(from,to,edgeData)"},
    {{Out, List, {"numNodes"}}, "GraphGetNodes(nodes)"},
    {{Out, List, {"numRootNodes"}}, "GraphGetRootNodes(rootNodes)"},
    {{Out, List, {"numDependencies"}}, "GraphNodeGetDependencies(dependencies,edgeData)"},
    {{Out, List, {"numDependentNodes"}}, "GraphNodeGetDependentNodes(dependentNodes,edgeData)"},
    {{Out, List, {"numDependencies_out"}}, "StreamGetCaptureInfo(*dependencies_out,*edgeData_out)"},
    {{Out, List, {"numFunctions"}}, "ModuleEnumerateFunctions(functions)"},
    {{Out, List, {"numKernels"}}, "LibraryEnumerateKernels(kernels)"},
    {{Out, List, {"size"}}, "CUDA_CONDITIONAL_NODE_PARAMS(phGraph_out)"},
    {{Out, List, {"deviceCount"}}, "CUcheckpointCustomStorageInfo(perDeviceData)"},
    {{Out, List, {"", extents::summaries}}, "MemGetLocationInfo(location_out)"},
    {{Out, List, {"4"}}, "TexRefGetBorderColor(pBorderColor)"},
    {{Out, List, {"8"}}, "DeviceGetLuid(luid)"},

    // Text and code.
    {{In, Text}, R"(
      DeviceGetByPCIBusId(pciBusId) GetProcAddress|LibraryGetUnifiedFunction(symbol) LibraryGetGlobal|LibraryGetKernel(name)
      LibraryGetManaged|LinkAddData|ModuleGetFunction|ModuleGetGlobal|ModuleGetSurfRef|ModuleGetTexRef(name))"},
    {{Out, Text}, "FuncGetName|KernelGetName(*name) GetErrorName|GetErrorString(*pStr)"},
    {{Out, Text, {"len"}}, "DeviceGetName(name) DeviceGetPCIBusId(pciBusId)"},
    {{Out, Text, {"size"}}, "LogsDumpToMemory(buffer)"},
    {{In, Path}, "GraphDebugDotPrint|LinkAddFile(path) LibraryLoadFromFile(fileName) LogsDumpToFile(pathToFile) ModuleLoad(fname)"},
    {{In, Code}, "LibraryLoadData(code) ModuleLoadData|ModuleLoadDataEx(image) ModuleLoadFatBinary(fatCubin)"},
    {{In, Code, {"size"}}, "LinkAddData(data)"},
    {{Out, Code, {"sizeOut"}}, "LinkComplete(*cubinOut)"},
    {{In, Arguments}, "LaunchCooperativeKernel|LaunchKernel|LaunchKernelEx|CUDA_KERNEL_NODE_PARAMS|CUDA_LAUNCH_PARAMS(kernelParams)"},
    {{In, Extra}, "LaunchKernel|LaunchKernelEx|CUDA_KERNEL_NODE_PARAMS(extra)"},

    // Values whose type depends on another argument.
    {{In, Bytes, {"size"}}, "CoredumpSetAttribute|CoredumpSetAttributeGlobal(value)"},
    {{Out, Bytes, {"size"}}, "CoredumpGetAttribute|CoredumpGetAttributeGlobal(value)"},
    {{In, Bytes, {"8"}}, "DeviceSetGraphMemAttribute(value)"},
    {{Out, Bytes, {"8"}}, "DeviceGetGraphMemAttribute(value)"},
    {{In, Bytes, {"4"}}, "PointerSetAttribute(value)"},
    {{Out, Bytes, {"4"}}, "MemGetHandleForAddressRange(handle)"},
    {{In, Bytes, {"64"}}, "LogicalEndpointImport(handle)"},
    {{Out, Bytes, {"64"}}, "LogicalEndpointExport(handle)"},
    {{In, Bytes, {"numbytes"}}, "ParamSetv(ptr)"},
    {{Out, Bytes, {"dataSize"}}, "MemRangeGetAttribute(data)"},
    {{Out, Bytes, {"dataSizes"}}, "MemRangeGetAttributes(*data)"},
    {{In, Bytes, {"", extents::pool_attribute}}, "MemPoolSetAttribute(value)"},
    {{Out, Bytes, {"", extents::pool_attribute}}, "MemPoolGetAttribute(value)"},
    {{Out, Bytes, {"", extents::pointer_attribute}}, "PointerGetAttribute(data) PointerGetAttributes(*data)"},
    {{In, Bytes, {"", extents::imported_handle}}, "MemImportFromShareableHandle(osHandle) MemPoolImportFromShareableHandle(handle)"},
    {{Out, Bytes, {"", extents::exported_handle}}, "MemExportToShareableHandle(shareableHandle) MemPoolExportToShareableHandle(handle_out)"},

    // Memory that the call, or the work that it describes, reads or writes.
    {{In, Memory, {"ByteCount"}}, R"(
      Memcpy|MemcpyAsync(src) MemcpyHtoA|MemcpyHtoAAsync|MemcpyHtoD|MemcpyHtoDAsync(srcHost)
      MemcpyDtoA|MemcpyDtoD|MemcpyDtoDAsync|MemcpyDtoH|MemcpyDtoHAsync|MemcpyPeer|MemcpyPeerAsync(srcDevice))"},
    {{Out, Memory, {"ByteCount"}}, R"(
      Memcpy|MemcpyAsync(dst) MemcpyAtoH|MemcpyAtoHAsync|MemcpyDtoH|MemcpyDtoHAsync(dstHost)
      MemcpyAtoD|MemcpyDtoD|MemcpyDtoDAsync|MemcpyHtoD|MemcpyHtoDAsync|MemcpyPeer|MemcpyPeerAsync(dstDevice))"},
    {{In, Memory, {"size"}}, "MemcpyWithAttributesAsync(src)"},
    {{Out, Memory, {"size"}}, "MemcpyWithAttributesAsync(dst)"},
    {{In, Memory, {"sizes"}}, "MemcpyBatchAsync|CUDA_MEMCPY_BATCH_NODE_PARAMS_V1(*srcs)"},
    {{Out, Memory, {"sizes"}}, "MemcpyBatchAsync|CUDA_MEMCPY_BATCH_NODE_PARAMS_V1(*dsts)"},
    {{In, Memory, {"", extents::source_box}}, "CUDA_MEMCPY2D|CUDA_MEMCPY3D|CUDA_MEMCPY3D_PEER(srcHost,srcDevice)"},
    {{Out, Memory, {"", extents::destination_box}}, "CUDA_MEMCPY2D|CUDA_MEMCPY3D|CUDA_MEMCPY3D_PEER(dstHost,dstDevice)"},
    {{Out, Memory, {"N"}}, "MemsetD8|MemsetD8Async(dstDevice)"},
    {{Out, Memory, {"N * 2"}}, "MemsetD16|MemsetD16Async(dstDevice)"},
    {{Out, Memory, {"N * 4"}}, "MemsetD32|MemsetD32Async(dstDevice)"},
    {{Out, Memory, {"", extents::memset_rows<1>}}, "MemsetD2D8|MemsetD2D8Async(dstDevice)"},
    {{Out, Memory, {"", extents::memset_rows<2>}}, "MemsetD2D16|MemsetD2D16Async(dstDevice)"},
    {{Out, Memory, {"", extents::memset_rows<4>}}, "MemsetD2D32|MemsetD2D32Async(dstDevice)"},
    {{Out, Memory, {"", extents::memset_node}}, "CUDA_MEMSET_NODE_PARAMS(dst)"},
    {{In, Memory, {"4"}}, "StreamWaitValue32(addr)"},
    {{In, Memory, {"8"}}, "StreamWaitValue64(addr)"},
    {{Out, Memory, {"4"}}, "StreamWriteValue32(addr) CUmemDecompressParams(dstActBytes)"},
    {{Out, Memory, {"8"}}, "StreamWriteValue64(addr)"},
    {{In, Memory, {"", extents::stream_word}}, "CUstreamBatchMemOpParams(waitValue.address)"},
    {{Out, Memory, {"", extents::stream_word}}, "CUstreamBatchMemOpParams(writeValue.address)"},
    {{Both, Memory, {"", extents::stream_word}}, "CUstreamBatchMemOpParams(atomicReduction.address)"},
    {{In, Memory, {"srcNumBytes"}}, "CUmemDecompressParams(src)"},
    {{Out, Memory, {"dstNumBytes"}}, "CUmemDecompressParams(dst)"},
    // An operand is read as an operation's `src`, and written as its `dst`.
    {{Both, Memory, {"", extents::operand_box}}, "CUmemcpy3DOperand(op.ptr.ptr)"},
    {{Both, Memory, {"size"}}, "CUfabricCpyOperand(op.ptr.ptr)"},

    // Memory that the call only names, or hands out.
    {{None, Memory, {"bytesize"}}, R"(
      MemAlloc|MemAllocAsync|MemAllocFromPoolAsync|MemAllocManaged(*dptr) MemAllocHost|MemHostAlloc(*pp) MemHostRegister(p)
      CUDA_MEM_ALLOC_NODE_PARAMS(dptr))"},
    {{None, Memory, {"size"}}, R"(
      LogicalEndpointBindAddr|MemAddressFree|MemGetLocationInfo|MemMap|MemSetAccess|MemUnmap(ptr) MemAddressReserve(*ptr)
      MemGetHandleForAddressRange(dptr) MulticastBindAddr(memptr) CUcheckpointCustomStoragePerDeviceData(devPtr))"},
    {{None, Memory, {"count"}}, "MemAdvise|MemPrefetchAsync|MemRangeGetAttribute|MemRangeGetAttributes(devPtr)"},
    {{None, Memory, {"sizes"}}, "MemDiscardAndPrefetchBatchAsync|MemDiscardBatchAsync|MemPrefetchBatchAsync(*dptrs)"},
    {{None, Memory, {"bytes"}}, "LibraryGetGlobal|LibraryGetManaged|ModuleGetGlobal(*dptr) TexRefSetAddress(dptr)"},
    {{None, Memory, {"pPitch * Height"}}, "MemAllocPitch(*dptr)"},
    {{None, Memory, {"psize"}}, "MemGetAddressRange(*pbase)"},
    {{None, Memory, {"pSize"}}, "GraphicsResourceGetMappedPointer(*pDevPtr)"},
    {{None, Memory, {"length"}}, "StreamAttachMemAsync(dptr)"},
    {{None, Memory, {"num_bytes"}}, "CUaccessPolicyWindow(base_ptr)"},
    {{None, Memory, {"sizeInBytes"}}, "CUDA_RESOURCE_DESC(res.linear.devPtr)"},
    {{None, Memory, {"pitchInBytes * height"}}, "CUDA_RESOURCE_DESC(res.pitch2D.devPtr)"},
    {{None, Memory}, R"(
      ExternalMemoryGetMappedBuffer(*devPtr) GraphMemFreeNodeGetParams(*dptr_out) MemPoolImportPointer(*ptr_out)
      IpcOpenMemHandle|MemHostGetDevicePointer|TexRefGetAddress(*pdptr) MemAddressReserve|MemRetainAllocationHandle(addr)
      GraphAddMemFreeNode|IpcCloseMemHandle|IpcGetMemHandle|MemFree|MemFreeAsync|MemGetAddressRange|TexRefSetAddress2D(dptr)
      MemFreeHost|MemHostGetDevicePointer|MemHostGetFlags|MemHostUnregister(p) CUDA_MEM_FREE_NODE_PARAMS(dptr)
      MemGetAccess|MemPoolExportPointer|PointerGetAttribute|PointerGetAttributes|PointerSetAttribute(ptr)
      TensorMapEncodeIm2col|TensorMapEncodeIm2colWide|TensorMapEncodeTiled|TensorMapReplaceAddress(globalAddress)
      CUstreamBatchMemOpParams(waitValue.alias,writeValue.alias,atomicReduction.alias))"},

    {{None, Opaque}, R"(
      CoredumpRegisterCompleteCallback|CoredumpRegisterStartCallback|DeviceRegisterAsyncNotification|LaunchHostFunc(userData)
      LogsRegisterCallback|StreamAddCallback|StreamBeginRecaptureToGraph|CUDA_HOST_NODE_PARAMS(userData) UserObjectCreate(ptr)
      LinkAddData|LinkAddFile|LinkCreate|ModuleLoadDataEx(*optionValues) DeviceGetNvSciSyncAttributes(nvSciSyncAttrList)
      LibraryLoadData|LibraryLoadFromFile(*jitOptionsValues,*libraryOptionValues) GetExportTable(*ppExportTable)
      GetProcAddress(*pfn) LibraryGetUnifiedFunction(*fptr) CUDA_MEMCPY3D(reserved0,reserved1) CUdevResource(nextResource)
      CUDA_EXTERNAL_MEMORY_HANDLE_DESC|CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC(handle.win32.handle,handle.win32.name)
      CUDA_EXTERNAL_MEMORY_HANDLE_DESC(handle.nvSciBufObject) CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC(handle.nvSciSyncObj)
      CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS|CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS(params.nvSciSync.fence)
      CUctxCigParam(sharedData) CUstreamCigParam(streamSharedData) CUmemAllocationProp(win32HandleMetaData)
      CUlibraryHostUniversalFunctionAndDataTable(functionTable,dataTable) CUmemPoolProps(win32SecurityAttributes))"},
  };
  return table;
}

std::span<const UnionRow> union_rows() {
  static const auto& table = *new std::vector<UnionRow>{
    {"CUlaunchAttributeValue", "id|attr", "pad", {
      {"accessPolicyWindow", CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW}, {"cooperative", CU_LAUNCH_ATTRIBUTE_COOPERATIVE},
      {"syncPolicy", CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY}, {"clusterDim", CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION},
      {"clusterSchedulingPolicyPreference", CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE},
      {"programmaticStreamSerializationAllowed", CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
      {"programmaticEvent", CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT}, {"priority", CU_LAUNCH_ATTRIBUTE_PRIORITY},
      {"memSyncDomainMap", CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP}, {"memSyncDomain", CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN},
      {"preferredClusterDim", CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION},
      {"launchCompletionEvent", CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT},
      {"deviceUpdatableKernelNode", CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE},
      {"sharedMemCarveout", CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT},
      {"nvlinkUtilCentricScheduling", CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING},
      {"portableClusterSizeMode", CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE}, {"sharedMemoryMode", CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE}}},
    {"CUgraphNodeParams", "type", "reserved1", {
      {"kernel", CU_GRAPH_NODE_TYPE_KERNEL}, {"memcpy", CU_GRAPH_NODE_TYPE_MEMCPY}, {"memset", CU_GRAPH_NODE_TYPE_MEMSET},
      {"host", CU_GRAPH_NODE_TYPE_HOST}, {"graph", CU_GRAPH_NODE_TYPE_GRAPH}, {"eventWait", CU_GRAPH_NODE_TYPE_WAIT_EVENT},
      {"eventRecord", CU_GRAPH_NODE_TYPE_EVENT_RECORD}, {"extSemSignal", CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL},
      {"extSemWait", CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT}, {"alloc", CU_GRAPH_NODE_TYPE_MEM_ALLOC}, {"free", CU_GRAPH_NODE_TYPE_MEM_FREE},
      {"memOp", CU_GRAPH_NODE_TYPE_BATCH_MEM_OP}, {"conditional", CU_GRAPH_NODE_TYPE_CONDITIONAL},
      {"memcpyBatch", CU_GRAPH_NODE_TYPE_MEMCPY_BATCH}, {"fabricCpyBatch", CU_GRAPH_NODE_TYPE_FABRIC_CPY_BATCH}}},
    {"CUstreamBatchMemOpParams", "operation", "operation", {
      {"waitValue", CU_STREAM_MEM_OP_WAIT_VALUE_32}, {"waitValue", CU_STREAM_MEM_OP_WAIT_VALUE_64},
      {"writeValue", CU_STREAM_MEM_OP_WRITE_VALUE_32}, {"writeValue", CU_STREAM_MEM_OP_WRITE_VALUE_64},
      {"flushRemoteWrites", CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES}, {"memoryBarrier", CU_STREAM_MEM_OP_BARRIER},
      {"atomicReduction", CU_STREAM_MEM_OP_ATOMIC_REDUCTION}}},
    {"CUstreamBatchMemOpParams", "operation", "waitValue.value", {{"waitValue.value64", CU_STREAM_MEM_OP_WAIT_VALUE_64}}},
    {"CUstreamBatchMemOpParams", "operation", "writeValue.value", {{"writeValue.value64", CU_STREAM_MEM_OP_WRITE_VALUE_64}}},
    // These lie side by side, and the driver ignores all but one.
    {"CUDA_MEMCPY2D|CUDA_MEMCPY3D|CUDA_MEMCPY3D_PEER", "srcMemoryType", "srcDevice", {{"srcHost", CU_MEMORYTYPE_HOST}, {"srcArray", CU_MEMORYTYPE_ARRAY}}},
    {"CUDA_MEMCPY2D|CUDA_MEMCPY3D|CUDA_MEMCPY3D_PEER", "dstMemoryType", "dstDevice", {{"dstHost", CU_MEMORYTYPE_HOST}, {"dstArray", CU_MEMORYTYPE_ARRAY}}},
    {"CUmemcpy3DOperand", "type", "op.ptr", {{"op.array", CU_MEMCPY_OPERAND_TYPE_ARRAY}}},
    {"CUfabricCpyOperand", "type", "op.le", {{"op.ptr", CU_FABRIC_COPY_OPERAND_TYPE_POINTER}}},
    {"CUDA_RESOURCE_DESC", "resType", "res.reserved", {
      {"res.array", CU_RESOURCE_TYPE_ARRAY}, {"res.mipmap", CU_RESOURCE_TYPE_MIPMAPPED_ARRAY},
      {"res.linear", CU_RESOURCE_TYPE_LINEAR}, {"res.pitch2D", CU_RESOURCE_TYPE_PITCH2D}}},
    {"CUarrayMapInfo", "resourceType", "resource.array", {{"resource.mipmap", CU_RESOURCE_TYPE_MIPMAPPED_ARRAY}}},
    {"CUarrayMapInfo", "subresourceType", "subresource.sparseLevel", {{"subresource.miptail", CU_ARRAY_SPARSE_SUBRESOURCE_TYPE_MIPTAIL}}},
    {"CUmemLocation", "type", "id", {{"localized", CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN}}},
    {"CUdevResource", "type", "_oversize", {
      {"sm", CU_DEV_RESOURCE_TYPE_SM}, {"wqConfig", CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG}, {"wq", CU_DEV_RESOURCE_TYPE_WORKQUEUE}}},
    {"CUlogicalEndpointProp", "type", "unicast", {{"multicast", CU_LOGICAL_ENDPOINT_TYPE_MULTICAST}}},
    {"CUDA_EXTERNAL_MEMORY_HANDLE_DESC", "type", "handle.win32", {
      {"handle.fd", CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD}, {"handle.fd", CU_EXTERNAL_MEMORY_HANDLE_TYPE_DMABUF_FD},
      {"handle.nvSciBufObject", CU_EXTERNAL_MEMORY_HANDLE_TYPE_NVSCIBUF}}},
    {"CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC", "type", "handle.win32", {
      {"handle.fd", CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD}, {"handle.fd", CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD},
      {"handle.nvSciSyncObj", CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_NVSCISYNC}}},
    // These have no tag. The driver tells a green context by its handle.
    {"CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS|CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS", "", "params.nvSciSync.fence", {}},
    {"CUDA_EVENT_RECORD_NODE_PARAMS|CUDA_EXT_SEM_SIGNAL_NODE_PARAMS|CUDA_EXT_SEM_WAIT_NODE_PARAMS|CUDA_HOST_NODE_PARAMS|"
     "CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1|CUDA_MEMCPY_BATCH_NODE_PARAMS_V1", "", "ctx", {}},
  };
  return table;
}
// clang-format on

}  // namespace cuconform::api

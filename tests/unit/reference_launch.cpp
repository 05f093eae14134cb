// Looking up functions, loading code and launching it.
#include <array>
#include <string>

#include "reference_client.hpp"

using namespace client;

namespace {

void* look_up(const char* name, int version, cuuint64_t flags) {
  void* found = nullptr;
  OK(CU(GetProcAddress_v2)(name, &found, version, flags, nullptr));
  return found;
}

}  // namespace

TEST_CASE("every row of its version is exported, and found by its version and flag") {
  for (const auto& row : cuconform::api::functions) {
    if (row.version > 13000) continue;  // the header is newer than the driver
    CHECK(look_up(row.base, row.version, 0) == symbol(row.symbol));
    CHECK(look_up(row.base, row.version - 1, 0) != symbol(row.symbol));
    const bool twinned = row.twin != nullptr && row.twin_version <= 13000;
    CHECK(look_up(row.base, twinned ? row.twin_version : row.version,
                  CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) ==
          symbol(twinned ? row.twin : row.symbol));
  }
  void* found = nullptr;
  CUdriverProcAddressQueryResult status{};
  OK(CU(GetProcAddress_v2)("cuNothing", &found, 13000, 0, &status));
  CHECK(status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  OK(CU(GetProcAddress_v2)("cuFuncLoad", &found, 12000, 0, &status));
  CHECK(status == CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  GIVES(INVALID_VALUE, CU(GetProcAddress_v2)("cuInit", &found, 13010, 0, &status));
}

TEST_CASE_FIXTURE(Session, "a packed buffer is copied at the call and checked") {
  struct {
    uint32_t* word;
    uint32_t value;
  } buffer{mapped(), 7};
  size_t size = sizeof buffer;
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER,
                             &buffer, CU_LAUNCH_PARAM_END};
  std::array<void*, 2> params{static_cast<void*>(&buffer.word), &buffer.value};
  const auto launch = [&](void** by_params, void** by_extra) {
    return CU(LaunchKernel)(kernel("store"), 1, 1, 1, 1, 1, 1, 0, nullptr, by_params, by_extra);
  };
  GIVES(LAUNCH_OUT_OF_RESOURCES, launch(nullptr, extra.data()));
  size = 12;
  GIVES(INVALID_VALUE, launch(params.data(), extra.data()));
  GIVES(INVALID_VALUE, launch(nullptr, nullptr));
  hold(nullptr);
  OK(launch(nullptr, extra.data()));
  buffer.value = 8;
  open_gates();
  OK(CU(CtxSynchronize)());
  CHECK(*buffer.word == 7);
}

TEST_CASE_FIXTURE(Session, "launches are held to the limits, and keep their attributes") {
  CUfunction function = kernel("cluster_width");
  uint32_t* word = mapped();
  void* params = static_cast<void*>(&word);
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {2, 1, 1};
  const auto launch = [&](unsigned blocks, unsigned threads, unsigned shared) {
    const CUlaunchConfig config{blocks, 1, 1, threads, 1, 1, shared, nullptr, &cluster, 1};
    return CU(LaunchKernelEx)(&config, function, &params, nullptr);
  };
  GIVES(INVALID_VALUE, launch(0, 1, 0));
  GIVES(INVALID_VALUE, launch(2, 65, 0));
  GIVES(INVALID_CLUSTER_SIZE, launch(3, 1, 0));
  GIVES(INVALID_VALUE, launch(2, 1, 50000));
  OK(CU(FuncSetAttribute)(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 50000));
  OK(launch(4, 64, 50000));
  OK(CU(CtxSynchronize)());
  CHECK(*word == 2);

  int each = 0;
  int multiprocessors = 0;
  OK(CU(OccupancyMaxActiveBlocksPerMultiprocessor)(&each, function, 1, 0));
  OK(CU(DeviceGetAttribute)(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  const auto cooperate = [&](unsigned blocks) {
    return CU(LaunchCooperativeKernel)(function, blocks, 1, 1, 1, 1, 1, 0, nullptr, &params);
  };
  OK(cooperate(each * multiprocessors));
  GIVES(COOPERATIVE_LAUNCH_TOO_LARGE, cooperate(each * multiprocessors + 1));
}

TEST_CASE_FIXTURE(Session, "a linked image loads as a library, whose kernel runs in any context") {
  CUlinkState linker = nullptr;
  std::string text = kKernels;
  void* cubin = nullptr;
  OK(CU(LinkCreate_v2)(0, nullptr, nullptr, &linker));
  OK(CU(LinkAddData_v2)(linker, CU_JIT_INPUT_PTX, text.data(), text.size(), "", 0, {}, {}));
  OK(CU(LinkComplete)(linker, &cubin, nullptr));
  CUlibrary library = nullptr;
  OK(CU(LibraryLoadData)(&library, cubin, nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(CU(LinkDestroy)(linker));
  CUkernel handle = nullptr;
  OK(CU(LibraryGetKernel)(&handle, library, "store"));
  size_t offset = 0;
  OK(CU(KernelGetParamInfo)(handle, 1, &offset, nullptr));
  CHECK(offset == 8);
  GIVES(INVALID_VALUE, CU(KernelGetParamInfo)(handle, 2, &offset, nullptr));

  const Session other;
  CUdeviceptr answer = 0;
  uint32_t value = 0;
  OK(CU(LibraryGetGlobal)(&answer, nullptr, library, "answer"));
  OK(CU(MemcpyDtoH_v2)(&value, answer, 4));
  CHECK(value++ == 42);
  std::array<void*, 2> params{&answer, &value};
  const auto launch = [&](CUfunction function) {
    return CU(LaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, nullptr, params.data(), nullptr);
  };
  GIVES(INVALID_HANDLE, launch(kernel("store")));
  OK(launch(reinterpret_cast<CUfunction>(handle)));
  value = 0;
  OK(CU(MemcpyDtoH_v2)(&value, answer, 4));
  CHECK(value == 43);
  OK(CU(LibraryUnload)(library));
  GIVES(INVALID_HANDLE, launch(reinterpret_cast<CUfunction>(handle)));
}

TEST_CASE_FIXTURE(Session, "PTX that cannot be loaded is explained in the error log") {
  std::array<char, 200> log{};
  const auto load = [&](const std::string& instruction) {
    const std::string text =
        ".version 7.8\n.target sm_90\n.address_size 64\n.entry k() {\n" + instruction + "\n}\n";
    std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size())};
    CUmodule loaded = nullptr;
    return CU(ModuleLoadDataEx)(&loaded, text.c_str(), 2, options.data(), values.data());
  };
  const auto logged = [&](const char* words) {
    return std::string(log.data()).find(words) != std::string::npos;
  };
  GIVES(NOT_SUPPORTED, load("wgmma.fence.sync.aligned;"));
  CHECK(logged("wgmma"));
  CHECK(logged("line 5"));
  GIVES(INVALID_PTX, load("mov.u32 %undeclared, 1;"));
  CHECK(logged("%undeclared"));
  OK(load("ret;"));
  CHECK(log[0] == '\0');
}

TEST_CASE("the primary context lives as long as it is retained") {
  CUcontext primary = nullptr;
  OK(CU(Init)(0));
  OK(CU(DevicePrimaryCtxRetain)(&primary, 0));
  OK(CU(CtxPushCurrent_v2)(primary));
  CUstream stream = Session::stream();
  GIVES(INVALID_CONTEXT, CU(CtxDestroy_v2)(primary));
  OK(CU(DevicePrimaryCtxRelease_v2)(0));
  GIVES(CONTEXT_IS_DESTROYED, CU(CtxSynchronize)());
  GIVES(INVALID_HANDLE, CU(StreamQuery)(stream));
  OK(CU(CtxPopCurrent_v2)(nullptr));
  GIVES(INVALID_CONTEXT, CU(CtxSynchronize)());
}

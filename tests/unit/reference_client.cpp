#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "reference_client.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace client {

const char* const kKernels = R"(.version 7.8
.target sm_90
.address_size 64
.visible .global .u32 answer = 42;

.visible .entry store(.param .u64 word, .param .u32 value) {
  .reg .u64 %word;
  .reg .u32 %value;
  ld.param.u64 %word, [word];
  ld.param.u32 %value, [value];
  st.release.sys.u32 [%word], %value;
  ret;
}

.visible .entry gate(.param .u64 word) {
  .reg .u64 %word;
  .reg .u64 %now;
  .reg .u32 %seen;
  .reg .pred %shut;
  ld.param.u64 %word, [word];
POLL:
  mov.u64 %now, %globaltimer;  // a loop that watches the clock costs the driver least
  ld.acquire.sys.u32 %seen, [%word];
  setp.eq.u32 %shut, %seen, 0;
  @%shut bra POLL;
  ret;
}

.visible .entry cluster_width(.param .u64 word) .maxntid 64, 1, 1 {
  .reg .u64 %word;
  .reg .u32 %width;
  ld.param.u64 %word, [word];
  mov.u32 %width, %cluster_nctaid.x;
  st.relaxed.sys.u32 [%word], %width;
  ret;
}
)";

void* symbol(const char* name) {
  static const char* const path = std::getenv("REFERENCE_DRIVER");
  if (path == nullptr) FAIL("set REFERENCE_DRIVER to the library's path");
  static void* const library = dlopen(path, RTLD_NOW);
  void* found = library != nullptr ? dlsym(library, name) : nullptr;
  if (found == nullptr) FAIL(doctest::String(dlerror()));
  return found;
}

void expect(CUresult expected, CUresult actual, const char* file, int line) {
  INFO(doctest::String(file), ":", line);
  REQUIRE(actual == expected);
}

bool personality_is(std::string_view name) {
  const char* chosen = std::getenv("CUCONFORM_PERSONALITY");
  return name == (chosen != nullptr ? chosen : "prompt");
}

Session::Session() {
  OK(CU(Init)(0));
  OK(CU(CtxCreate_v2)(&context, 0, 0));
  OK(CU(ModuleLoadData)(&module, kKernels));
}

// NOLINTNEXTLINE(bugprone-exception-escape): ending the test program is a fair failure
Session::~Session() {
  open_gates();
  CHECK(CU(CtxDestroy_v2)(context) == CUDA_SUCCESS);
}

CUfunction Session::kernel(const char* name) const {
  CUfunction function = nullptr;
  OK(CU(ModuleGetFunction)(&function, module, name));
  return function;
}

CUstream Session::stream(unsigned flags) {
  CUstream created = nullptr;
  OK(CU(StreamCreate)(&created, flags));
  return created;
}

CUevent Session::event() {
  CUevent created = nullptr;
  OK(CU(EventCreate)(&created, 0));
  return created;
}

CUdeviceptr Session::device(size_t bytes) {
  CUdeviceptr memory = 0;
  OK(CU(MemAlloc_v2)(&memory, bytes));
  return memory;
}

uint32_t* Session::mapped(size_t count) {
  void* memory = nullptr;
  OK(CU(MemHostAlloc)(&memory, count * sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP));
  std::fill_n(static_cast<uint32_t*>(memory), count, 0);
  return static_cast<uint32_t*>(memory);
}

uint32_t* Session::hold(CUstream stream) {
  uint32_t* word = gates_.emplace_back(mapped());
  void* params = static_cast<void*>(&word);
  OK(CU(LaunchKernel)(kernel("gate"), 1, 1, 1, 1, 1, 1, 0, stream, &params, nullptr));
  return word;
}

void Session::open_gates() {
  for (uint32_t* word : gates_) poke(word, 1);
}

CUresult Session::store(CUstream stream, const uint32_t* word, uint32_t value) const {
  std::array<void*, 2> params{static_cast<void*>(&word), &value};
  return CU(LaunchKernel)(kernel("store"), 1, 1, 1, 1, 1, 1, 0, stream, params.data(), nullptr);
}

uint32_t* Session::mark(CUstream stream) const {
  uint32_t* word = mapped();
  OK(store(stream, word, 1));
  return word;
}

void settle() {
  CUevent never_recorded = Session::event();
  for (int turn = 0; turn < 50; ++turn) OK(CU(EventQuery)(never_recorded));
}

}  // namespace client

// Allocations and copies.
#include <algorithm>
#include <array>
#include <numeric>

#include "reference_client.hpp"

using namespace client;

TEST_CASE_FIXTURE(Session, "fresh memory holds junk, and copies stay within an allocation") {
  std::array<uint8_t, 100> bytes{};
  const CUdeviceptr memory = device(bytes.size());
  OK(CU(MemcpyDtoH_v2)(bytes.data(), memory, bytes.size()));
  if (!personality_is("reuse")) CHECK(std::count(bytes.begin(), bytes.end(), 0) == 0);
  GIVES(INVALID_VALUE, CU(MemcpyDtoH_v2)(bytes.data(), memory + 1, bytes.size()));
  GIVES(INVALID_VALUE, CU(MemcpyDtoD_v2)(memory, address(bytes.data()), 1));
  GIVES(INVALID_VALUE, CU(MemsetD32_v2)(memory, 0, SIZE_MAX / 4 + 2));
  GIVES(INVALID_VALUE, CU(MemFree_v2)(memory + 4));
  OK(CU(MemFree_v2)(memory));
  GIVES(INVALID_VALUE, CU(Memcpy)(address(bytes.data()), memory, 1));
}

TEST_CASE_FIXTURE(Session, "an upload reads pinned memory in stream order, pageable at once") {
  uint32_t* pinned = mapped();
  uint32_t pageable = 1;
  const CUdeviceptr memory = device(12);
  hold(nullptr);
  OK(CU(MemsetD16_v2)(memory + 8, 0x0102, 2));
  OK(CU(MemcpyHtoDAsync_v2)(memory, pinned, 4, nullptr));
  OK(CU(MemcpyHtoDAsync_v2)(memory + 4, &pageable, 4, nullptr));
  poke(pinned, 2);
  pageable = 3;
  open_gates();
  std::array<uint32_t, 3> seen{};
  OK(CU(MemcpyDtoH_v2)(seen.data(), memory, sizeof seen));
  CHECK(seen == std::array<uint32_t, 3>{2, 1, 0x01020102});
}

TEST_CASE_FIXTURE(Session, "copies and memsets that end on the host are complete on return") {
  uint32_t* words = mapped(2);
  OK(CU(MemsetD32_v2)(address(words), 5, 1));
  CHECK(peek(words) == 5);
  OK(CU(MemcpyAsync)(address(words + 1), address(words), 4, stream()));
  CHECK(peek(words + 1) == 5);
}

TEST_CASE_FIXTURE(Session, "a 3D copy through an array honours offsets and pitches") {
  std::array<uint8_t, 64> cube{};  // 4 by 4 by 4
  std::iota(cube.begin(), cube.end(), 0);
  const CUDA_ARRAY3D_DESCRIPTOR shape{5, 3, 3, CU_AD_FORMAT_UNSIGNED_INT8, 1, 0};
  CUarray array = nullptr;
  OK(CU(Array3DCreate_v2)(&array, &shape));
  CUDA_MEMCPY3D in{};
  in.WidthInBytes = in.Height = in.Depth = 2;
  CUDA_MEMCPY3D out = in;
  in.srcMemoryType = out.dstMemoryType = CU_MEMORYTYPE_HOST;
  in.dstMemoryType = out.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  in.dstArray = out.srcArray = array;
  in.dstXInBytes = out.srcXInBytes = 3;
  in.dstY = out.srcY = in.dstZ = out.srcZ = 1;
  in.srcHost = cube.data();
  in.srcPitch = in.srcHeight = 4;
  in.srcXInBytes = in.srcZ = 1;
  in.srcY = 2;
  std::array<uint8_t, 8> seen{};
  out.dstHost = seen.data();
  out.dstPitch = out.dstHeight = 2;
  OK(CU(Memcpy3D_v2)(&in));
  OK(CU(Memcpy3D_v2)(&out));
  CHECK(seen == std::array<uint8_t, 8>{25, 26, 29, 30, 41, 42, 45, 46});
  out.srcXInBytes = 4;
  GIVES(INVALID_VALUE, CU(Memcpy3D_v2)(&out));
}

TEST_CASE_FIXTURE(Session, "a batch reads each source when its attribute says") {
  uint32_t* words = mapped(4);
  std::array to{address(words + 2), address(words + 3)};
  std::array from{address(words), address(words + 1)};
  std::array<size_t, 2> sizes{4, 4};
  std::array<size_t, 2> starts{0, 1};
  std::array<CUmemcpyAttributes, 2> attributes{};
  attributes[0].srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  attributes[1].srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
  const auto submit = [&](auto function) {
    return function(to.data(), from.data(), sizes.data(), 2, attributes.data(), starts.data(), 2,
                    nullptr);
  };
  GIVES(INVALID_VALUE, submit(CU(MemcpyBatchAsync_v2)));
  CUgraph graph = nullptr;
  OK(CU(StreamBeginCapture_v2)(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
  GIVES(STREAM_CAPTURE_UNSUPPORTED, submit(TWIN(MemcpyBatchAsync_v2)));
  OK(CU(StreamEndCapture)(CU_STREAM_PER_THREAD, &graph));
  OK(CU(GraphDestroy)(graph));
  words[0] = words[1] = 1;
  hold(CU_STREAM_PER_THREAD);
  OK(submit(TWIN(MemcpyBatchAsync_v2)));
  words[0] = words[1] = 2;
  open_gates();
  OK(CU(CtxSynchronize)());
  CHECK(words[2] == 2);
  CHECK(words[3] == 1);
}

TEST_CASE_FIXTURE(Session, "a stream-ordered free takes effect in stream order") {
  const uint32_t* seen = mapped();
  CUdeviceptr memory = 0;
  hold(nullptr);
  OK(CU(MemAllocAsync)(&memory, 4, nullptr));
  OK(CU(MemsetD32Async)(memory, 6, 1, nullptr));
  OK(CU(MemcpyAsync)(address(seen), memory, 4, nullptr));
  OK(CU(MemFreeAsync)(memory, nullptr));
  open_gates();
  OK(CU(CtxSynchronize)());
  CHECK(*seen == 6);
  GIVES(INVALID_VALUE, CU(MemsetD32_v2)(memory, 0, 1));
}

TEST_CASE_FIXTURE(Session, "registered memory is live at its host address") {
  std::array<uint32_t, 4> words{};
  OK(CU(MemHostRegister_v2)(words.data(), sizeof words, 0));
  GIVES(HOST_MEMORY_ALREADY_REGISTERED, CU(MemHostRegister_v2)(&words[3], 4, 0));
  OK(store(nullptr, &words[1], 8));
  OK(CU(MemHostUnregister)(words.data()));
  CHECK(words[1] == 8);
  GIVES(HOST_MEMORY_NOT_REGISTERED, CU(MemHostUnregister)(words.data()));
}

TEST_CASE_FIXTURE(Session, "a pitch of zero is the least that fits, and no bytes are null") {
  const std::array<uint8_t, 6> from{1, 2, 3, 4, 5, 6};
  std::array<uint8_t, 4> to{};
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcHost = from.data();
  copy.srcXInBytes = 1;
  copy.dstHost = to.data();
  copy.WidthInBytes = copy.Height = 2;
  OK(CU(Memcpy2D_v2)(&copy));
  CHECK(to == std::array<uint8_t, 4>{2, 3, 5, 6});
  void* none = &copy;
  OK(CU(MemHostAlloc)(&none, 0, 0));
  CHECK(none == nullptr);
}

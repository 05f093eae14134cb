// A small client of the reference driver, which it opens the way any program opens a libcuda.
#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "api/functions.hpp"

// CU(MemAlloc_v2) is the exported cuMemAlloc_v2, and TWIN(StreamQuery) is cuStreamQuery_ptsz.
#define SYMBOL(id, member)                                           \
  reinterpret_cast<cuconform::api::Pointer<cuconform::api::Id::id>>( \
      client::symbol(cuconform::api::function(cuconform::api::Id::id).member))
#define CU(id) SYMBOL(id, symbol)
#define TWIN(id) SYMBOL(id, twin)
#define OK(...) client::expect(CUDA_SUCCESS, (__VA_ARGS__), __FILE__, __LINE__)
#define GIVES(error, ...) client::expect(CUDA_ERROR_##error, (__VA_ARGS__), __FILE__, __LINE__)

namespace client {

void* symbol(const char* name);
void expect(CUresult expected, CUresult actual, const char* file, int line);
bool personality_is(std::string_view name);

extern const char* const kKernels;

// A context of its own with the kernels loaded. Destroying it frees all that a test made.
class Session {
 public:
  Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  CUfunction kernel(const char* name) const;
  static CUstream stream(unsigned flags = 0);
  static CUevent event();
  static CUdeviceptr device(size_t bytes);
  // Zeroed words of mapped memory.
  static uint32_t* mapped(size_t count = 1);

  // Queues a kernel that spins until the word it returns is set.
  uint32_t* hold(CUstream stream);
  void open_gates();
  CUresult store(CUstream stream, const uint32_t* word, uint32_t value) const;
  // Queues a kernel that sets the word it returns.
  uint32_t* mark(CUstream stream) const;

  CUcontext context = nullptr;
  CUmodule module = nullptr;

 private:
  std::vector<uint32_t*> gates_;
};

inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline uint32_t peek(const uint32_t* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
inline void poke(uint32_t* word, uint32_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

// Gives all work that is free to run enough turns to finish, with no timing.
void settle();

}  // namespace client

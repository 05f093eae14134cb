// A context's limits and cache preferences. They are kept and reported, and bound nothing here.
#include "reference/context/context.hpp"
#include "reference/core/entry.hpp"

namespace reference {
namespace {

size_t initial_limit(CUlimit limit) {
  require(static_cast<unsigned>(limit) < CU_LIMIT_PER_BLOCK_MEMORY_SIZE);
  require(limit <= CU_LIMIT_PERSISTING_L2_CACHE_SIZE &&
              (limit != CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH || profile().architecture() < 90),
          CUDA_ERROR_UNSUPPORTED_LIMIT);
  return row_for<size_t>(limit, {{CU_LIMIT_STACK_SIZE, 1024},
                                 {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20},
                                 {CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20},
                                 {CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH, 2},
                                 {CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT, 2048},
                                 {CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64},
                                 {CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 0}});
}

size_t& limit_of(Context& context, CUlimit limit) {
  return context.limits.try_emplace(limit, initial_limit(limit)).first->second;
}

}  // namespace

void entry::CtxGetLimit(size_t* value, CUlimit limit) {
  deref(value) = limit_of(current_context(), limit);
}

void entry::CtxSetLimit(CUlimit limit, size_t value) { limit_of(current_context(), limit) = value; }

void entry::CtxGetCacheConfig(CUfunc_cache* cache) { deref(cache) = current_context().cache; }

void entry::CtxSetCacheConfig(CUfunc_cache cache) {
  require(static_cast<unsigned>(cache) <= CU_FUNC_CACHE_PREFER_EQUAL);
  current_context().cache = cache;
}

void entry::CtxGetSharedMemConfig(CUsharedconfig* banks) {
  current_context();
  deref(banks) = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
}

// The banks have one width, as on every device that CUDA 12 supports.
void entry::CtxSetSharedMemConfig(CUsharedconfig banks) {
  current_context();
  require(static_cast<unsigned>(banks) <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
}

}  // namespace reference

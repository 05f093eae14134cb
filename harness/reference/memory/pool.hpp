// A pool keeps accounts and access. Its blocks are allocations of their own, so that an overrun
// or a use after the free faults.
#pragma once

#include <optional>

#include "reference/memory/location.hpp"
#include "reference/memory/memory.hpp"

namespace reference {

struct Pool : KnownBy<CUmemoryPool>, Accounts {
  CUmemPoolProps properties{};
  CUdevice home = 0;  // or CU_DEVICE_CPU
  Access access;
  bool is_default = false;
  bool imported = false;
  std::optional<SharedPages> file;  // stands for the pool in other processes

  std::map<CUmemPool_attribute, int> policies;
  uint64_t threshold = 0;

  std::vector<std::pair<OpPtr, size_t>> frees;  // queued, and perhaps done; with their sizes

  void note_free(const OpPtr& op, size_t size);
  void give_back(size_t size);
  void trim(size_t keep);
};

}  // namespace reference

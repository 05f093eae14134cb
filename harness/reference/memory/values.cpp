// Stream memory operations: waiting for a value and writing one.
#include <type_traits>

#include "reference/core/entry.hpp"
#include "reference/memory/memory.hpp"
#include "reference/memory/virtual.hpp"
#include "reference/stream/stream.hpp"

namespace reference {
namespace {

constexpr unsigned kLargestBatch = 255;

// Tries an operation, and says whether it is done.
using Attempt = std::function<bool()>;

AllocationPtr value_memory(CUdeviceptr address, size_t size) {
  if (size == sizeof(cuuint64_t)) {
    require_ability(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS);
  }
  AllocationPtr memory = address_space().at(address, size);
  require(address % size == 0 && memory->kind != MemoryKind::Managed);
  require(!memory->reservation || memory->reservation->usable(address, size));
  return memory;
}

template <class Word>
Attempt wait_for_value(CUdeviceptr address, Word value, unsigned test) {
  if ((test & CU_STREAM_WAIT_VALUE_FLUSH) != 0) {
    require_ability(CU_DEVICE_ATTRIBUTE_CAN_FLUSH_REMOTE_WRITES);
    test &= ~CU_STREAM_WAIT_VALUE_FLUSH;
  }
  require(test <= CU_STREAM_WAIT_VALUE_NOR);
  if (test == CU_STREAM_WAIT_VALUE_NOR) {
    require_ability(CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR);
  }
  return [=, memory = value_memory(address, sizeof value)] {
    const Word seen =
        __atomic_load_n(reinterpret_cast<Word*>(memory->at(address)), __ATOMIC_ACQUIRE);
    switch (test) {
      case CU_STREAM_WAIT_VALUE_EQ:
        return seen == value;
      case CU_STREAM_WAIT_VALUE_AND:
        return (seen & value) != 0;
      case CU_STREAM_WAIT_VALUE_NOR:
        return ~(seen | value) != 0;
      default:
        return static_cast<std::make_signed_t<Word>>(seen - value) >= 0;
    }
  };
}

template <class Word>
Attempt write_value(CUdeviceptr address, Word value, unsigned flags) {
  const AllocationPtr memory = value_memory(address, sizeof value);
  require(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER && !memory->read_only);
  return [=] {
    __atomic_store_n(reinterpret_cast<Word*>(memory->at(address)), value, __ATOMIC_RELEASE);
    return true;
  };
}

Attempt batch_operation(const CUstreamBatchMemOpParams& params) {
  const auto& wait = params.waitValue;
  const auto& write = params.writeValue;
  switch (params.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return wait_for_value(wait.address, wait.value, wait.flags);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return wait_for_value(wait.address, wait.value64, wait.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return write_value(write.address, write.value, write.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return write_value(write.address, write.value64, write.flags);
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES:
      require_ability(CU_DEVICE_ATTRIBUTE_CAN_FLUSH_REMOTE_WRITES);
      [[fallthrough]];
    case CU_STREAM_MEM_OP_BARRIER:
      return [] { return true; };  // every write is already a release
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
}

Work attempts_work(std::vector<Attempt> attempts) {
  auto step = [attempts = std::move(attempts), next = size_t{0}]() mutable {
    const size_t first = next;
    while (next < attempts.size() && attempts[next]()) ++next;
    if (next == attempts.size()) return Step::Done;
    return next == first ? Step::Stalled : Step::Busy;
  };
  return {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, std::move(step)};
}

// As on NVIDIA's driver, a graph takes a null address. Here it faults when it runs.
Work batch_work(std::span<const CUstreamBatchMemOpParams> operations, bool for_graph) {
  require(operations.size() <= kLargestBatch);
  std::vector<Attempt> attempts;
  for (const auto& each : operations) {
    const bool has_address = each.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
                             each.operation == CU_STREAM_MEM_OP_WAIT_VALUE_64 ||
                             each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32 ||
                             each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64;
    if (for_graph && has_address && each.waitValue.address == 0) {
      attempts.emplace_back([]() -> bool { fail(CUDA_ERROR_ILLEGAL_ADDRESS); });
    } else {
      attempts.push_back(batch_operation(each));
    }
  }
  return attempts_work(std::move(attempts));
}

// A wait's struct and a write's are laid out alike.
void enqueue_value_call(CUstream stream, CUstreamBatchMemOpType operation, CUdeviceptr address,
                        cuuint64_t value, unsigned flags) {
  CUstreamBatchMemOpParams params{};
  params.waitValue.operation = operation;
  params.waitValue.address = address;
  params.waitValue.value64 = value;
  params.waitValue.flags = flags;
  entry::StreamBatchMemOp_v2(stream, 1, &params, 0);
}

}  // namespace

Work batch_node_work(std::span<const CUstreamBatchMemOpParams> operations) {
  return batch_work(operations, true);
}

// The two revisions behave alike, but a device may lack the first.
#define DEFINE_VALUE_CALLS(Verb, VERB, bits)                                                   \
  void entry::Stream##Verb##Value##bits##_v2(CUstream stream, CUdeviceptr address,             \
                                             cuuint##bits##_t value, unsigned flags) {         \
    enqueue_value_call(stream, CU_STREAM_MEM_OP_##VERB##_VALUE_##bits, address, value, flags); \
  }                                                                                            \
  void entry::Stream##Verb##Value##bits(CUstream stream, CUdeviceptr address,                  \
                                        cuuint##bits##_t value, unsigned flags) {              \
    require_ability(CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_MEM_OPS_V1);                            \
    Stream##Verb##Value##bits##_v2(stream, address, value, flags);                             \
  }

DEFINE_VALUE_CALLS(Wait, WAIT, 32)
DEFINE_VALUE_CALLS(Wait, WAIT, 64)
DEFINE_VALUE_CALLS(Write, WRITE, 32)
DEFINE_VALUE_CALLS(Write, WRITE, 64)
#undef DEFINE_VALUE_CALLS

void entry::StreamBatchMemOp_v2(CUstream handle, unsigned count, CUstreamBatchMemOpParams* params,
                                unsigned flags) {
  const StreamPtr stream = stream_at(handle);
  require((params != nullptr || count == 0) && flags == 0);
  enqueue(*stream, batch_work({params, count}, stream->capture != nullptr));
}

void entry::StreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams* params,
                             unsigned flags) {
  require_ability(CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_MEM_OPS_V1);
  StreamBatchMemOp_v2(stream, count, params, flags);
}

}  // namespace reference

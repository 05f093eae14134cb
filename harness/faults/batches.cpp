// Faults in batches of copies.
#include "faults/fault.hpp"

namespace faults {
namespace {

constexpr std::size_t batch_count = 3;
constexpr std::size_t batch_groups = 6;

bool wrap_batch_count(Call& call) {
  return std::exchange(call.words[batch_count], call.words[batch_count] % 65536) > 65536;
}

// It looks only at the targets to see whether a copy continues the one before.
CUresult continue_sources(Call& call) {
  const auto* targets = call.get<const CUdeviceptr*>(0);
  const auto* given = call.get<const CUdeviceptr*>(1);
  const auto* sizes = call.get<const std::size_t*>(2);
  std::vector<CUdeviceptr> sources(given, given + call.words[batch_count]);
  for (std::size_t index = 1; index < sources.size(); ++index) {
    const CUdeviceptr next = sources[index - 1] + sizes[index - 1];
    if (targets[index] == targets[index - 1] + sizes[index - 1] && sources[index] != next &&
        call.words[batch_groups] == 1 && strike()) {
      sources[index] = next;
    }
  }
  call.set(1, sources.data());
  return call.forward();
}

FAULTS(add_batch_faults) {
  const char* batches = "cuMemcpyBatchAsync*";
  faults.add({
      {"batch-stops-at-4096", "a batch makes only its first 4,096 copies", "copy.batch.exact",
       batches, at_most(batch_count, 4096)},
      {"batch-count-16-bits", "the number of copies in a batch wraps at 65,536", "copy.batch.exact",
       batches, changing(wrap_batch_count)},
      {"batch-merges-neighbours", "copies with neighbouring targets are made as one",
       "copy.batch.exact", batches, continue_sources},
      {"batch-first-attributes-only", "every copy of a batch gets the first attributes",
       "copy.batch.source copy.batch.attributes", batches, at_most(batch_groups, 1)},
      {"3d-batch-first-box-only", "a 3D batch makes only its first copy", "copy.batch.exact",
       "cuMemcpy3DBatchAsync*", at_most(0, 1)},
  });
}

}  // namespace
}  // namespace faults

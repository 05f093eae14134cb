// A process's checkpoint of itself. The device's memory is the host's already, so nothing moves.
#include <unistd.h>

#include "reference/context/context.hpp"
#include "reference/core/entry.hpp"

namespace reference {
namespace {

CUprocessState& process_state(int pid) {
  static CUprocessState state = CU_PROCESS_STATE_RUNNING;
  if (pid != getpid()) lack("checkpoints of another process");
  return state;
}

void move_process(int pid, CUprocessState from, CUprocessState to) {
  require(process_state(pid) == from, CUDA_ERROR_ILLEGAL_STATE);
  process_state(pid) = to;
}

}  // namespace

void entry::CheckpointProcessGetState(int pid, CUprocessState* state) {
  deref(state) = process_state(pid);
}

void entry::CheckpointProcessLock(int pid, CUcheckpointLockArgs* /*arguments*/) {
  move_process(pid, CU_PROCESS_STATE_RUNNING, CU_PROCESS_STATE_LOCKED);
  for (Context& context : all_contexts()) drain(context);
}

void entry::CheckpointProcessCheckpoint(int pid, CUcheckpointCheckpointArgs* /*arguments*/) {
  move_process(pid, CU_PROCESS_STATE_LOCKED, CU_PROCESS_STATE_CHECKPOINTED);
}

void entry::CheckpointProcessRestore(int pid, CUcheckpointRestoreArgs* /*arguments*/) {
  move_process(pid, CU_PROCESS_STATE_CHECKPOINTED, CU_PROCESS_STATE_LOCKED);
}

void entry::CheckpointProcessUnlock(int pid, CUcheckpointUnlockArgs* /*arguments*/) {
  move_process(pid, CU_PROCESS_STATE_LOCKED, CU_PROCESS_STATE_RUNNING);
}

}  // namespace reference

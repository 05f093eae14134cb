#!/bin/sh
# A Slurm Prolog: drains the node if a GPU of the job is unhealthy or gone. Slurm requeues the job.
# Run it from an unpacked bundle. Its arguments go to `cuconform health`.

# Only the job's GPUs are checked, and only NVIDIA's: Slurm names other makes in other variables.
[ -n "${SLURM_JOB_GPUS-}" ] || exit 0
[ -n "${CUDA_VISIBLE_DEVICES-}" ] || [ -z "${ROCR_VISIBLE_DEVICES-}${ZE_AFFINITY_MASK-}" ] || exit 0
export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES:-$SLURM_JOB_GPUS}"

# Slurm gives a prolog no PATH, and counts GPUs by their place on the bus.
export PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin" CUDA_DEVICE_ORDER=PCI_BUS_ID
bundle=$(dirname "$(dirname "$(readlink -f "$0")")")

line=$("$bundle/bin/cuconform" health "$@")
code=$?
logger -t cuconform -- "job ${SLURM_JOB_ID-}: ${line:-exit $code}" 2>/dev/null

# No verdict, as on a busy GPU, is no reason to take a node away. Nor is a broken Python.
[ "$code" -eq 1 ] && [ "${line%%:*}" = unhealthy ] || exit 0
scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="cuconform: $line"
exit 1

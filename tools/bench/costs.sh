#!/bin/bash
# Measures how far the verdicts on costs can be trusted. It needs an idle GPU, and 20 minutes.
#   tools/bench/costs.sh FOLDER [ROUNDS]
# SuperBench's kernel_launch_overhead and NVIDIA's nvbandwidth run too, if they are on PATH.
out=${1:?name a folder for the results} rounds=${2:-20}
faults=${CUCONFORM_BUILD:-build}/harness/faults/libcuda-faults.so
calls=(cuLaunchKernel cuGraphLaunch cuMemAlloc_v2 cuMemSetAccess cuMemcpyHtoDAsync_v2)
mkdir -p "$out"

cuconform run --area cost --out "$out/alone.json" | tail -2
cuconform diff -v "$out/alone.json" "$out/alone.json" | grep -E 'pinned.* 32 MiB|route=cuLaunchKernel\)'
kernel_launch_overhead
nvbandwidth -b 32 -t host_to_device_memcpy_ce device_to_host_memcpy_ce | grep SUM

for ((n = 0; n < rounds; n++)); do
  cuconform compare system system --area cost --out "$out/self-$n" | grep ' compared; '
done

# The layer adds about 0.1 µs of its own to each call, so the calls here take microseconds.
for ((n = 0; n < rounds; n++)); do
  call=${calls[n % ${#calls[@]}]}
  CUCONFORM_FAULT=slower-by-20:$call cuconform compare system "$faults" --area cost \
    --out "$out/slower-$n" | grep -E "^  cost/|^Costs| compared; " | sed "s/^/$call: /"
done

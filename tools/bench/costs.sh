#!/bin/bash
# costs.sh FOLDER TRIAL ... measures how far the figures and verdicts can be trusted, on an idle GPU.
#   peers KERNEL-LAUNCH NVBANDWIDTH  takes turns with those two programs, all on one core
#   self SIDES [CASE...]             compares the driver with itself
#   slower PATTERNS [CASE...]        makes those calls a fifth slower
out=${1:?} trial=${2:?} layer=${CUCONFORM_BUILD:-build}/harness/faults/libcuda-faults.so
mkdir -p "$out" && shift 2
mapfile -t cases < <(printf '%s\n' cases/cost/*.test | grep -v /leaks-)  # those give no figures
[[ $trial == peers || $# == 1 ]] || cases=("${@:2}")
case $trial in
peers)
  taskset -pc 2 $$
  for n in $(seq "${ROUNDS:-5}"); do
    "$1" -n 5000 -w 1000 -i 0 | grep wall
    ((n > 2)) || "$2" -b 32 -t {host_to_device,device_to_host}_memcpy_ce device_local_copy | grep SUM
    cuconform run cases/cost/{threads,large-copies}.test --out "$out/$n.json" | tail -1
  done ;;
self) cuconform compare $(yes system | head -"$1") "${cases[@]/#/--cases=}" --out "$out" -v ;;
slower) # Both sides go through the layer, and only the second gets the preload.
  cc -shared -fPIC -include stdlib.h -o "$out/slower.so" -xc - <<< "
    __attribute__((constructor)) void f() { setenv(\"CUCONFORM_FAULT\", \"slower-by-20:$1\", 1); }
    int cuDeviceGetLuid() { return 801; } // a preload must serve some function"
  CUCONFORM_FAULT=slower-by-0:$1 cuconform compare "$layer" --preload "$out/slower.so" \
    "${cases[@]/#/--cases=}" --out "$out" -v ;;
esac

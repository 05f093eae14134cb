#!/bin/bash
# costs.sh FOLDER [ROUNDS] measures how far the verdicts on costs can be trusted, on an idle GPU.
out=${1:?name a folder for the results} layer=${CUCONFORM_BUILD:-build}/harness/faults/libcuda-faults.so
for ((n = 0; n < ${2:-20}; n++)); do
  cuconform compare system system --area cost --out "$out/self-$n" -v | grep -E '^ *(worse|better):'
  echo "round $n: exit ${PIPESTATUS[0]}"
done

# Every call is a fifth slower. Both sides pay for the layer, and only the second gets the preload.
cc -shared -fPIC -include stdlib.h -o "$out/slower.so" -xc - <<< '
  __attribute__((constructor)) void f() { setenv("CUCONFORM_FAULT", "slower-by-20:cu*", 1); }
  int cuDeviceGetLuid() { return 801; } // a preload must serve some function'
CUCONFORM_FAULT='slower-by-0:cu*' cuconform compare "$layer" --preload "$out/slower.so" --area cost -v

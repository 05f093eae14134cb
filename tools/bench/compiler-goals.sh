#!/bin/bash
# What the compiler's cases cost on a GPU, how fast the searches are, and what one of them finds.
#
#     tools/bench/compiler-goals.sh FOLDER [SECONDS]
#
# It takes about six minutes. Whether a finding repeats another is for a reader to judge, so the
# last lines give each one's instructions and cure, and then those of the known miscompiles.
set -u
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=${1:?name a folder for the findings}
export PYTHONPATH=$root/tools${PYTHONPATH:+:$PYTHONPATH}

python3 -m cuconform run "$root"/cases/compiler/matrix*.test | tail -n 1
python3 "$root/tools/bench/compiler.py" --kernels 16000
python3 -m cuconform fuzz --kind pipelines --seconds 20 --findings "$folder" | tail -n 1
python3 -m cuconform fuzz --kind kernels --seed 77 --seconds "${2:-300}" --findings "$folder" | tail -n 1
for case in "$folder"/*.test "$root"/cases/compiler/found/*.test; do
  echo "${case##*/}:$(sed -n 's/.*says, with:\(.*\)/\1;/p; s/^# It is right//p' "$case" | tr -d '\n')"
done

#!/bin/bash
# Runs a bundle on every GPU of every node in the job, then summarises the records.
#
#   sbatch --nodes=64 --gpus-per-node=8 cuconform.sbatch BUNDLE FOLDER [FLAG...]
#
# BUNDLE is the archive from `cuconform bundle`. FOLDER gets the records and each node's log. Both
# must be on a file system that the nodes share. Each FLAG goes to `cuconform run`, but
# --want-driver and --strict go to `cuconform fleet`, whose exit code is the job's.
#
#SBATCH --job-name=cuconform
#SBATCH --exclusive
#SBATCH --no-kill
#SBATCH --time=30

set -uo pipefail

refuse() {
  echo "cuconform.sbatch: $1" >&2
  exit 2
}

# Unpacks the bundle on this node's own disk, runs it, and removes it.
cuconform() (
  scratch=$(mktemp -d) || exit 2
  trap 'rm -rf "$scratch"' EXIT
  tar -xzf "$1" -C "$scratch" || exit 2
  "$scratch/cuconform/bin/cuconform" "${@:2}"
)

# A failing node must not end the step for the others, and its record has its verdict.
test_this_node() {
  cuconform "$1" run --device all --out "$2" "${@:3}" >"$2/logs/$SLURMD_NODENAME.log" 2>&1
  local code=$?
  ((code == 0)) || echo "$SLURMD_NODENAME: exit $code; see $2/logs/$SLURMD_NODENAME.log"
  return 0
}

(($# >= 2)) || refuse "usage: sbatch --nodes=N cuconform.sbatch BUNDLE FOLDER [FLAG...]"
[[ -n ${SLURM_JOB_NODELIST-} ]] || refuse "submit this script with sbatch"
[[ -f $1 ]] || refuse "$1 does not exist; make it with 'cuconform bundle'"
bundle=$(realpath -- "$1")
folder=$(realpath -m -- "$2")
# A record left by an earlier job would stand in for a node that is dead now.
[[ -z $(ls -A "$folder" 2>/dev/null) ]] || refuse "$folder is not empty; name a new folder"
shift 2
for_run=() for_fleet=()
while (($#)); do
  case $1 in
    --want-driver) for_fleet+=("$1" "${2-}") && shift ;;
    --want-driver=* | --strict) for_fleet+=("$1") ;;
    --allow-inconclusive) for_run+=("$1") for_fleet+=("$1") ;;
    *) for_run+=("$1") ;;
  esac
  shift
done
mkdir -p "$folder/logs" || exit 2
echo "$SLURM_JOB_NODELIST" >"$folder/nodes.txt"

srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
  --whole --cpu-bind=none --no-kill --kill-on-bad-exit=0 --wait=0 \
  bash -c "$(declare -f cuconform test_this_node)"'; test_this_node "$@"' - \
  "$bundle" "$folder" "${for_run[@]}"

cuconform "$bundle" fleet "$folder" --nodes "$folder/nodes.txt" "${for_fleet[@]}"

#!/bin/bash
# Runs the suite once on every GPU node of a cluster, then summarises the records.
#
#   kubernetes.sh IMAGE FOLDER [FLAG...]
#
# IMAGE is built from the Containerfile. FOLDER gets the records and each node's log. Each FLAG
# goes to `cuconform fleet`, whose exit code is this script's.
# NAMESPACE is kubectl's own unless set, and WAIT, the time for all nodes to finish, is 15m.

set -uo pipefail
here=$(dirname "$(readlink -f "$0")")

refuse() {
  echo "kubernetes.sh: $1" >&2
  exit 2
}

k() { kubectl ${NAMESPACE:+--namespace "$NAMESPACE"} "$@"; }

(($# >= 2)) || refuse "usage: kubernetes.sh IMAGE FOLDER [FLAG...]"
folder=$(realpath -m -- "$2")
# A record left by an earlier run would stand in for a node that is dead now.
[[ -z $(ls -A "$folder" 2>/dev/null) ]] || refuse "$folder is not empty; name a new folder"
program=$here/../bin/cuconform
[[ -x $program ]] || program=$(command -v cuconform) || refuse "cuconform is not on PATH"

manifest=$(k set image --local -f "$here/daemonset.yaml" "*=$1" -o yaml) || exit 2
# With its NRI plugin on, the GPU Operator has no runtime class, and a pod that names one is refused.
if class=$(k get runtimeclass nvidia --ignore-not-found -o name 2>/dev/null) && [[ -z $class ]]; then
  manifest=$(grep -v '^ *runtimeClassName: nvidia$' <<<"$manifest")
fi
labels='{{range $key, $value := .spec.template.spec.nodeSelector}}{{$key}}={{$value}},{{end}}'
selector=$(k create -f - -o go-template="$labels" <<<"$manifest") ||
  refuse "cannot start; if an earlier run is left over, use: kubectl delete daemonset cuconform"
trap 'k delete daemonset cuconform --cascade=foreground --timeout=1m >&2' EXIT

nodes=$(k get nodes -l "${selector%,}" -o jsonpath='{.items[*].metadata.name}') || exit 2
[[ -n $nodes ]] || refuse "no node has the label ${selector%,}; edit $here/daemonset.yaml"
mkdir -p "$folder" && echo "$nodes" | tr ' ' '\n' >"$folder/nodes.txt" || exit 2

# A node that does not finish must not cost the others' records. `fleet` names it.
k rollout status daemonset cuconform --timeout="${WAIT:-15m}" | tail -n 1 >&2
# Only this run's pods: on a dead node, one from an earlier run may linger.
owner=$(k get daemonset cuconform -o jsonpath='{.metadata.uid}') || exit 2
pods=$(k get pods -l app.kubernetes.io/name=cuconform -o jsonpath='{range .items[*]}
  {.metadata.ownerReferences[0].uid} {.status.phase} {.metadata.name} {.spec.nodeName}{end}') || exit 2
while read -r uid phase pod node; do
  [[ $uid == "$owner" && $phase == Running ]] || continue
  mkdir "$folder/$node"
  if ! k logs "$pod" -c suite | base64 -d | tar -xzf - --no-same-owner -C "$folder/$node"; then
    echo "kubernetes.sh: cannot read the records of $node" >&2
    rm -r "${folder:?}/$node" # some of its GPUs must not pass for all
  fi
done <<<"$pods"

"$program" fleet "$folder" --nodes "$folder/nodes.txt" "${@:3}"

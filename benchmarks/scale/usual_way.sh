#!/bin/sh
# The usual way: the same pod through kubectl, one node after another.
# Usage: usual_way.sh KUBECTL FOLDER NAMESPACE, where FOLDER has shared.json and pods/.
set -eu
program=$1 folder=$2 namespace=$3
kubectl() { "$program" --cache-dir "$folder/cache" --namespace "$namespace" "$@"; }

kubectl create -f "$folder/shared.json"
kubectl wait --for=create serviceaccount/default
for pod in "$folder"/pods/*.json; do
    name=$(kubectl create -f "$pod" -o name)
    kubectl wait --for=jsonpath='{.status.phase}'=Succeeded "$name"
    kubectl logs "$name" | grep -c 'Test PASSED'
    kubectl delete "$name"
done
kubectl delete -f "$folder/shared.json"

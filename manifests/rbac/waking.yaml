# Only for `node_pools.wake`, in a run that may not create priority classes.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpucert-waker
value: -10 # the lowest for which cluster-autoscaler adds a node
preemptionPolicy: Never
description: The pod with which gpucert wakes an empty pool. It never preempts.

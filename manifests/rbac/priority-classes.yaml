# A run that may create priority classes makes its own copies of these and removes them afterwards.
# For a run that is confined to one namespace, an administrator installs them once.
#
# All four rank at the very bottom, so any tenant may preempt a probe, and only the preemptor can preempt at all.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpucert-probe
value: -2147483646
preemptionPolicy: Never
description: gpucert probes. They never preempt.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpucert-quota
value: -2147483646
preemptionPolicy: Never
description: The scope of the ResourceQuota in gpucert's quota check.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpucert-preemptor
value: -2147483647
preemptionPolicy: PreemptLowerPriority
description: Outranks nothing but the victim of gpucert's preemption check.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpucert-victim
value: -2147483648
preemptionPolicy: Never
description: The pod that gpucert's preemption check evicts.

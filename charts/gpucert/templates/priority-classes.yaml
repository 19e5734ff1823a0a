{{- if .Values.rbac.priorityClasses }}
{{- $classes := dict "probe" "-2147483646" "quota" "-2147483646" "preemptor" "-2147483647" "victim" "-2147483648" }}
{{- if and .Values.window.enabled (dig "node_pools" "wake" false .Values.config) }}
{{- $_ := set $classes "waker" "-10" }}
{{- end }}
{{- range $role, $value := $classes }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpucert-{{ $role }}
  labels: {{- include "gpucert.labels" $ | nindent 4 }}
value: {{ $value }}
preemptionPolicy: {{ eq $role "preemptor" | ternary "PreemptLowerPriority" "Never" }}
{{- end }}
{{- end }}

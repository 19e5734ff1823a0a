{{- range $job := list "nightly" "window" }}
{{- if and (index $.Values $job).enabled (not $.Values.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "gpucert.name" $ }}-{{ $job }}
  labels: {{- include "gpucert.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep # the history outlives the release
spec:
  accessModes: [ReadWriteOnce]
  {{- with $.Values.persistence.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $.Values.persistence.size }}}
{{- end }}
{{- end }}

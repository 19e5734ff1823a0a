{{- $config := merge (dict "namespace" .Release.Namespace) (deepCopy .Values.config) }}
{{- $window := deepCopy $config }}
{{- $_ := unset ($window.limits | default dict) "duration" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpucert.name" . }}
  labels: {{- include "gpucert.labels" . | nindent 4 }}
data:
  gpucert.yaml: {{ toYaml $config | quote }}
  {{- if .Values.window.enabled }}
  window.yaml: {{ toYaml $window | quote }}
  {{- end }}
  {{- with .Values.baseline }}
  baseline.yaml: {{ quote . }}
  {{- end }}

{{- with .Values.window }}
{{- if .enabled }}
{{- $command := list "/bin/sh" "-c" ($.Files.Get "window.sh") "window.sh" (int .pauseSeconds | toString) }}
{{- $args := prepend .args (printf "--window=%v" .duration) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "gpucert.name" $ }}-window
  labels: {{- include "gpucert.labels" $ | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "gpucert.labels" $ | nindent 6 }}
      app.kubernetes.io/component: window
  template:
    metadata:
      labels: {{- include "gpucert.labels" $ | nindent 8 }}
        app.kubernetes.io/component: window
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/config.yaml") $ | sha256sum }}
    spec:
      {{- include "gpucert.pod" (dict "root" $ "job" "window" "command" $command "args" $args "restartPolicy" "Always" "lasting" true) | nindent 6 }}
{{- end }}
{{- end }}

{{- with .Values.nightly }}
{{- if .enabled }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "gpucert.name" $ }}-nightly
  labels: {{- include "gpucert.labels" $ | nindent 4 }}
spec:
  schedule: {{ quote .schedule }}
  timeZone: {{ quote .timeZone }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: {{ int .deadlineSeconds }}
      template:
        spec:
          {{- include "gpucert.pod" (dict "root" $ "job" "nightly" "command" (list "gpucert" "run") "args" .args "restartPolicy" "Never" "lasting" true) | nindent 10 }}
{{- end }}
{{- end }}

{{- with .Values.acceptance }}
{{- if .enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "gpucert.name" $ }}-acceptance
  labels: {{- include "gpucert.labels" $ | nindent 4 }}
  annotations:
    {{- if eq .hook "argocd" }}
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    {{- else if eq .hook "helm-test" }}
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
    {{- else }}
    {{- fail "acceptance.hook is helm-test or argocd" }}
    {{- end }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: {{ int .deadlineSeconds }}
  template:
    spec:
      {{- include "gpucert.pod" (dict "root" $ "job" "acceptance" "command" (list "gpucert" "run") "args" .args "restartPolicy" "Never" "lasting" false) | nindent 6 }}
{{- end }}
{{- end }}

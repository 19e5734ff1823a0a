{{/* A CronJob's name has at most 52 characters. */}}
{{- define "gpucert.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* For what lies outside the namespace, where two releases could meet. */}}
{{- define "gpucert.globalName" -}}
{{ .Release.Namespace }}-{{ include "gpucert.name" . }}
{{- end }}

{{- define "gpucert.labels" -}}
app.kubernetes.io/name: gpucert
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes root, job, command, args, restartPolicy, and whether the job acts and keeps its reports. */}}
{{- define "gpucert.pod" -}}
{{- $values := .root.Values -}}
{{- $name := include "gpucert.name" .root -}}
serviceAccountName: {{ $name }}
restartPolicy: {{ .restartPolicy }}
terminationGracePeriodSeconds: 300
nodeSelector: {{ toJson $values.nodeSelector }}
{{- with $values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with $values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
securityContext: {{ toJson $values.podSecurityContext }}
containers:
  - name: gpucert
    image: {{ printf "%s:%v" (required "image.repository must name gpucert's image" $values.image.repository) $values.image.tag | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    command: {{ toJson .command }}
    args:
      {{- range .args }}
      - {{ quote . }}
      {{- end }}
      - --config=/var/lib/gpucert/config/{{ if eq .job "window" }}window{{ else }}gpucert{{ end }}.yaml
      - --report-dir=/var/lib/gpucert/reports
      {{- if $values.baseline }}
      - --baseline=/var/lib/gpucert/config/baseline.yaml
      {{- end }}
      {{- if and $values.act .lasting }}
      - --act
      {{- end }}
    env:
      - {name: HOME, value: /tmp}
    {{- with $values.envFrom }}
    envFrom: {{ toJson . }}
    {{- end }}
    resources: {{ toJson $values.resources }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: config, mountPath: /var/lib/gpucert/config, readOnly: true}
      - {name: reports, mountPath: /var/lib/gpucert/reports}
      - {name: tmp, mountPath: /tmp}
volumes:
  - name: config
    configMap: {name: {{ $name }}}
  - name: reports
    {{- if .lasting }}
    persistentVolumeClaim: {claimName: {{ $values.persistence.existingClaim | default (printf "%s-%s" $name .job) | quote }}}
    {{- else }}
    emptyDir: {}
    {{- end }}
  - name: tmp
    emptyDir: {}
{{- end }}

{{/* Takes root, name, rules and, for a Role, namespace. */}}
{{- define "gpucert.grant" }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := dict "name" .name "labels" (include "gpucert.labels" .root | fromYaml) | merge (pick . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ toJson .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "gpucert.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

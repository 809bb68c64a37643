{{/* Names and labels. A `part` is (dict "root" $ "component" NAME). */}}

{{/* Short enough for the longest suffix, "-migration". */}}
{{- define "cotgate.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "cotgate.name" -}}
{{- include "cotgate.fullname" .root -}}{{- if ne .component "gateway" }}-{{ .component }}{{ end -}}
{{- end -}}

{{- define "cotgate.releaseSelector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "cotgate.selector" -}}
{{ include "cotgate.releaseSelector" .root }}
app.kubernetes.io/component: {{ .component }}
{{- end -}}

{{/* Selects the gateways and the workers. */}}
{{- define "cotgate.serversSelector" -}}
matchLabels: {{- include "cotgate.releaseSelector" . | nindent 2 }}
matchExpressions:
  - {key: app.kubernetes.io/component, operator: In, values: [gateway, worker]}
{{- end -}}

{{/* Takes a part, which may also have a `name`, `labels` and `annotations`. */}}
{{- define "cotgate.metadata" -}}
{{- $labels := include "cotgate.selector" . | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" .root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" .root.Release.Service -}}
name: {{ .name | default (include "cotgate.name" .) | quote }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- merge $labels (.labels | default dict) | toYaml | nindent 2 }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "cotgate.keysSecret" -}}
{{- .Values.keys.existingSecret | default (printf "%s-keys" (include "cotgate.fullname" .)) -}}
{{- end -}}

{{/* The names in that Secret. One that was made by hand needs a metrics key only for the ServiceMonitor. */}}
{{- define "cotgate.keyNames" -}}
COTGATE_ADMIN_KEY COTGATE_APP_KEY
{{- if or .Values.serviceMonitor.enabled (not .Values.keys.existingSecret) }} COTGATE_METRICS_KEY{{ end -}}
{{- end -}}

{{- define "cotgate.serviceAccount" -}}
{{- $account := .Values.serviceAccount -}}
{{- $account.name | default ($account.create | ternary (include "cotgate.fullname" .) "default") -}}
{{- end -}}

{{/* The PromQL matchers for this release's series, as the ServiceMonitor labels them. */}}
{{- define "cotgate.series" -}}
namespace="{{ .Release.Namespace }}", service=~"{{ include "cotgate.fullname" . }}(-worker)?"
{{- end -}}

{{/* Takes the values of the gateway or the worker. */}}
{{- define "cotgate.mostReplicas" -}}
{{- .autoscaling.enabled | ternary .autoscaling.maxReplicas .replicas | int -}}
{{- end -}}

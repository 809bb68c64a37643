{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "gateway" "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector: {{- include "cotgate.serversSelector" . | nindent 4 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ quote .Values.serviceMonitor.interval }}
      authorization:
        type: Bearer
        credentials: {name: {{ include "cotgate.keysSecret" . | quote }}, key: COTGATE_METRICS_KEY}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- /* Each rule is narrowed to this release, or staging's errors would raise production's alerts. */}}
{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $metric := `\b((?:cotgate|gen_ai_client)_\w+)` }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $braced := regexReplaceAll (print $metric `([^\w{]|$)`) .expr "${1}{}${2}" }}
{{- $scoped := regexReplaceAll (print $metric `\{`) $braced (printf "${1}{%s, " (include "cotgate.series" $)) }}
{{- $_ := set . "expr" (replace ", }" "}" $scoped) }}
{{- $_ = merge .labels (dict "namespace" $.Release.Namespace "release" $.Release.Name) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "gateway" "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}

{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "dashboard" "labels" .Values.dashboard.labels "annotations" .Values.dashboard.annotations) | nindent 2 }}
data: {{- dict "cotgate.json" (.Files.Get "files/dashboard.json") | toYaml | nindent 2 }}
{{- end }}

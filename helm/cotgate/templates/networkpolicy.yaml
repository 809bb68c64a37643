{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $vllm := dict "root" . "component" "vllm" }}
{{- $callers := dict "gateway" (concat $policy.clients $policy.monitoring) }}
{{- if .Values.worker.enabled }}
{{- $_ := set $callers "worker" $policy.monitoring }}
{{- end }}
{{- $ports := $policy.upstreams.ports }}
{{- if not $ports }}
{{- $ports = include "cotgate.upstreamPorts" . | fromJsonArray }}
{{- end }}
{{- range $component, $peers := $callers }}
{{- $part := dict "root" $ "component" $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "cotgate.metadata" $part | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "cotgate.selector" $part | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peers would let everyone in, and one with no ports everything out. */}}
  {{- with $peers }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports: [{protocol: TCP, port: http}]
  {{- end }}
  egress:
    {{- include "cotgate.commonEgress" $ | nindent 4 }}
    {{- if $ports }}
    {{- include "cotgate.egressRule" (dict "to" $policy.upstreams.to "ports" $ports) | nindent 4 }}
    {{- end }}
    {{- if $.Values.redis.existingSecret }}
    {{- include "cotgate.egressRule" $policy.redis | nindent 4 }}
    {{- end }}
    {{- if $.Values.vllm.enabled }}
    {{- $pods := dict "podSelector" (dict "matchLabels" (include "cotgate.selector" $vllm | fromYaml)) }}
    {{- include "cotgate.egressRule" (dict "to" (list $pods) "ports" (list 8000)) | nindent 4 }}
    {{- end }}
{{- end }}
{{- if .Values.vllm.enabled }}
---
# vLLM asks for no key, so this is what keeps clients from going round the gateway.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "cotgate.metadata" $vllm | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "cotgate.selector" $vllm | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {{- include "cotgate.serversSelector" . | nindent 12 }}
        {{- with $policy.monitoring }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports: [{protocol: TCP, port: http}]
  # It downloads the model.
  egress:
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}, {protocol: TCP, port: 443}]
    {{- with $policy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}

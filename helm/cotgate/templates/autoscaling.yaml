{{- define "cotgate.autoscaler" -}}
{{- $scaling := (get .root.Values .component).autoscaling -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "cotgate.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "cotgate.name" . | quote }}}
  minReplicas: {{ int $scaling.minReplicas }}
  maxReplicas: {{ int $scaling.maxReplicas }}
{{- end }}

{{- $scaling := .Values.gateway.autoscaling }}
{{- if $scaling.enabled }}
---
{{ include "cotgate.autoscaler" (dict "root" . "component" "gateway") }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $scaling.targetCPUPercent }}}
    {{- with $scaling.extraMetrics }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- $scaling = .Values.worker.autoscaling }}
{{- $part := dict "root" . "component" "worker" }}
{{- if and .Values.worker.enabled $scaling.enabled }}
---
{{- if eq $scaling.kind "hpa" }}
{{ include "cotgate.autoscaler" $part }}
  metrics:
    - type: External
      external:
        metric:
          name: cotgate_checks_waiting
          selector:
            matchLabels: {service: {{ include "cotgate.fullname" . | quote }}}
        target: {type: AverageValue, averageValue: {{ int $scaling.waitingPerWorker | quote }}}
{{- else }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "cotgate.metadata" $part | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "cotgate.name" $part | quote }}}
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $scaling.prometheusUrl }}
        # Every pod reports the whole queue, so a sum would count it once for each.
        query: {{ $scaling.query | default (printf "max(cotgate_checks_waiting{%s})" (include "cotgate.series" .)) | quote }}
        threshold: {{ int $scaling.waitingPerWorker | quote }}
        # A lost metric must not pass for an empty queue.
        ignoreNullValues: "false"
      {{- with $scaling.authenticationRef }}
      authenticationRef: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}

{{/* The Deployment of the gateways or the workers. Takes a part with `args` and `port`. */}}
{{- define "cotgate.server" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .component -}}
{{- $preStop := $own.preStopSeconds | default 0 | int -}}
{{- /* After the grace come up to 30 s for the records, and 6 s for a dead collector. */ -}}
{{- $toStop := add $preStop $own.graceSeconds 40 -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "cotgate.metadata" . | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add $toStop 600 }}
  strategy:
    {{- if include "cotgate.usesSqlite" . }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- end }}
  selector:
    matchLabels: {{- include "cotgate.selector" . | nindent 6 }}
  template:
    metadata: {{- include "cotgate.podMetadata" . | nindent 6 }}
    spec:
      {{- include "cotgate.podSettings" . | nindent 6 }}
      serviceAccountName: {{ include "cotgate.serviceAccount" .root | quote }}
      terminationGracePeriodSeconds: {{ $toStop }}
      containers:
        - {{ include "cotgate.container" . | indent 10 | trim }}
          args:
            {{- toYaml .args | nindent 12 }}
            - --config=/etc/cotgate/cotgate.yaml
            - {{ printf "--host=%s" $values.listenHost | quote }}
            - --port={{ .port }}
            - --grace={{ int $own.graceSeconds }}
            - --log-format={{ $values.logFormat }}
          ports:
            - {name: http, containerPort: {{ .port }}}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # Patient, since a restart cuts every open stream.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 6
          {{- if $preStop }}
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ quote $preStop }}]}
          {{- end }}
      volumes: {{- include "cotgate.volumes" . | nindent 8 }}
{{- if gt (include "cotgate.mostReplicas" $own | int) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "cotgate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $own.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "cotgate.selector" . | nindent 6 }}
{{- end }}
{{- end -}}

{{/* What the pods have in common. Each takes a part. */}}

{{- define "cotgate.podMetadata" -}}
{{- $own := get .root.Values .component -}}
{{- $annotations := deepCopy $own.podAnnotations -}}
{{- if and .root.Values.rollOnConfigChange (has .component (list "gateway" "worker")) -}}
{{- $_ := set $annotations "checksum/config" (include "cotgate.config" .root | sha256sum) -}}
{{- end -}}
labels: {{- merge (include "cotgate.selector" . | fromYaml) $own.podLabels | toYaml | nindent 2 }}
{{- with $annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "cotgate.podSettings" -}}
{{- $own := get .root.Values .component -}}
# A Service would otherwise set variables such as COTGATE_PORT and VLLM_PORT to a tcp:// address.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{- toYaml .root.Values.podSecurityContext | nindent 2 }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $name := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" "topologySpreadConstraints" }}
{{- with get $own $name }}
{{ $name }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- if and (ne .component "migration") (not $own.topologySpreadConstraints) }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "cotgate.selector" . | nindent 8 }}
{{- end }}
{{- end -}}

{{- define "cotgate.usesSqlite" -}}
{{- if and (eq .component "gateway") (not .root.Values.postgres.existingSecret) }}true{{ end -}}
{{- end -}}

{{- define "cotgate.container" -}}
{{- $values := .root.Values -}}
{{- $image := $values.image -}}
{{- $version := empty $image.digest | ternary (printf ":%s" ($image.tag | default .root.Chart.AppVersion)) (printf "@%s" $image.digest) -}}
name: {{ .component }}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{- toYaml $values.securityContext | nindent 2 }}
resources: {{- toYaml (get $values .component).resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  {{- with $values.postgres.existingSecret }}
  {{- include "cotgate.secretVariable" (list "COTGATE_STORE" . $values.postgres.key) | nindent 2 }}
  {{- end }}
  {{- if ne .component "migration" }}
  {{- range $name := include "cotgate.keyNames" .root | splitList " " }}
  {{- include "cotgate.secretVariable" (list $name (include "cotgate.keysSecret" $.root) $name) | nindent 2 }}
  {{- end }}
  {{- with $values.redis.existingSecret }}
  {{- include "cotgate.secretVariable" (list "COTGATE_REDIS" . $values.redis.key) | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with $values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $values.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  {{- if $values.rollOnConfigChange }}
  # A subPath is not updated, so an old pod never loads a config that was meant for a new one.
  - {name: config, mountPath: /etc/cotgate/cotgate.yaml, subPath: cotgate.yaml, readOnly: true}
  {{- else }}
  - {name: config, mountPath: /etc/cotgate, readOnly: true}
  {{- end }}
  - {name: tmp, mountPath: /tmp}
  {{- if include "cotgate.usesSqlite" . }}
  - {name: data, mountPath: /data}
  {{- end }}
  {{- with $values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* Takes (list VARIABLE SECRET KEY). */}}
{{- define "cotgate.secretVariable" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 | quote }}}
{{- end -}}

{{- define "cotgate.volumes" -}}
{{- $values := .root.Values -}}
{{- $fullname := include "cotgate.fullname" .root -}}
- name: config
  configMap: {name: {{ eq .component "migration" | ternary (include "cotgate.name" .) $fullname | quote }}}
- {name: tmp, emptyDir: {}}
{{- if include "cotgate.usesSqlite" . }}
- name: data
  {{- if $values.persistence.enabled }}
  persistentVolumeClaim: {claimName: {{ $values.persistence.existingClaim | default $fullname | quote }}}
  {{- else }}
  emptyDir: {}
  {{- end }}
{{- end }}
{{- with $values.volumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* Takes `to` and `ports`. */}}
{{- define "cotgate.egressRule" -}}
- ports:
    {{- range .ports }}
    - {protocol: TCP, port: {{ int . }}}
    {{- end }}
  {{- with .to }}
  to: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* What the migration needs too. DNS may be anywhere: in a pod, on the node or outside. */}}
{{- define "cotgate.commonEgress" -}}
- ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
{{- if .Values.postgres.existingSecret }}
{{ include "cotgate.egressRule" .Values.networkPolicy.postgres }}
{{- end }}
{{- with .Values.networkPolicy.extraEgress }}
{{ toYaml . }}
{{- end }}
{{- end -}}

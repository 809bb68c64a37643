{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
{{- /* A plain reply sends nothing until it is whole, and a gate may then hold it. */}}
{{- $silence := 600 }}
{{- range .Values.config.upstreams }}{{ $silence = max $silence (int .read_timeout) }}{{ end }}
{{- range .Values.config.models }}{{ $silence = max $silence (int .timeout) }}{{ end }}
{{- $seconds := add $silence (dig "checks" "gate_timeout" 0 .Values.config | int | default 600) 60 | toString }}
{{- $bytes := dig "limits" "request_body" 0 .Values.config | int | default 33554432 | toString }}
{{- $annotations := dict }}
{{- range $name, $value := dict "proxy-buffering" "off" "proxy-request-buffering" "off" "proxy-read-timeout" $seconds "proxy-send-timeout" $seconds "proxy-body-size" $bytes }}
{{- $_ := set $annotations (print "nginx.ingress.kubernetes.io/" $name) $value }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "gateway" "annotations" (mergeOverwrite $annotations $ingress.annotations)) | nindent 2 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {hosts: [{{ quote $ingress.host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          {{- range $ingress.paths }}
          - path: {{ quote . }}
            pathType: Prefix
            backend:
              service: {name: {{ include "cotgate.fullname" $ | quote }}, port: {name: http}}
          {{- end }}
{{- end }}

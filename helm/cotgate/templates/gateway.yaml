{{- $part := dict "root" . "component" "gateway" }}
{{- $args := list "serve" (printf "--workers=%d" (int .Values.gateway.processes)) }}
{{ include "cotgate.server" (dict "root" . "component" "gateway" "args" $args "port" 8400) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "gateway" "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "cotgate.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.service.port }}, targetPort: http}

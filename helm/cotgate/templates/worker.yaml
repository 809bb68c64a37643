{{- if .Values.worker.enabled }}
{{- $part := dict "root" . "component" "worker" }}
{{ include "cotgate.server" (dict "root" . "component" "worker" "args" (list "worker") "port" 8401) }}
---
# Only Prometheus calls a worker.
apiVersion: v1
kind: Service
metadata: {{- include "cotgate.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "cotgate.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 8401, targetPort: http}
{{- end }}

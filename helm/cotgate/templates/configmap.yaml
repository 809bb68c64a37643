apiVersion: v1
kind: ConfigMap
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "gateway") | nindent 2 }}
data: {{- dict "cotgate.yaml" (include "cotgate.config" .) | toYaml | nindent 2 }}

{{- $persistence := .Values.persistence }}
{{- if and (not .Values.postgres.existingSecret) $persistence.enabled (not $persistence.existingClaim) }}
{{- $keep := dict "helm.sh/resource-policy" "keep" }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "gateway" "annotations" $keep) | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $persistence.size }}}
{{- end }}

{{- if .Values.serviceAccount.create }}
{{- $name := include "cotgate.serviceAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "gateway" "name" $name "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}

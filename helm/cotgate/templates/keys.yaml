{{- if not .Values.keys.existingSecret }}
{{- $name := include "cotgate.keysSecret" . }}
{{- $before := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $keep := dict "helm.sh/resource-policy" "keep" }}
apiVersion: v1
kind: Secret
metadata: {{- include "cotgate.metadata" (dict "root" . "component" "gateway" "name" $name "annotations" $keep) | nindent 2 }}
type: Opaque
data:
  {{- range $key := include "cotgate.keyNames" . | splitList " " }}
  {{ $key }}: {{ get $before $key | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}

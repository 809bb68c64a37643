{{- /*
A hook runs before the release's own objects exist or change. So the job has its own config and
network policy, which are earlier hooks, and does not use the keys or a new service account.
*/ -}}
{{- if and .Values.postgres.existingSecret .Values.migration.enabled }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $part := dict "root" . "component" "migration" "annotations" $hook }}
{{- $earlier := dict "root" . "component" "migration" "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "cotgate.metadata" $earlier | nindent 2 }}
data:
  cotgate.yaml: |
    version: 1
    store: ${COTGATE_STORE}
    upstreams: {unused: {url: "http://unused.invalid"}}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "cotgate.metadata" $earlier | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "cotgate.selector" $part | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{- include "cotgate.commonEgress" . | nindent 4 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "cotgate.metadata" $part | nindent 2 }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int .Values.migration.deadlineSeconds }}
  template:
    metadata: {{- include "cotgate.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "cotgate.podSettings" $part | nindent 6 }}
      {{- if not .Values.serviceAccount.create }}
      serviceAccountName: {{ include "cotgate.serviceAccount" . | quote }}
      {{- end }}
      restartPolicy: Never
      containers:
        - {{ include "cotgate.container" $part | indent 10 | trim }}
          args: [store, migrate, --config=/etc/cotgate/cotgate.yaml]
      volumes: {{- include "cotgate.volumes" $part | nindent 8 }}
{{- end }}

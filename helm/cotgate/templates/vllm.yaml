{{- $vllm := .Values.vllm }}
{{- if $vllm.enabled }}
{{- $part := dict "root" . "component" "vllm" }}
{{- $args := list $vllm.model (print "--host=" .Values.listenHost) "--port=8000" }}
{{- with $vllm.reasoningParser }}
{{- $args = append $args (print "--reasoning-parser=" .) }}
{{- end }}
{{- with $vllm.toolCallParser }}
{{- $args = concat $args (list "--enable-auto-tool-choice" (print "--tool-call-parser=" .)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "cotgate.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int $vllm.replicas }}
  progressDeadlineSeconds: {{ add $vllm.startupSeconds 600 }}
  # A new pod may need the old one's GPU.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels: {{- include "cotgate.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "cotgate.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "cotgate.podSettings" $part | nindent 6 }}
      serviceAccountName: {{ include "cotgate.serviceAccount" . | quote }}
      containers:
        - name: vllm
          image: {{ quote $vllm.image }}
          command: [vllm, serve]
          args: {{- concat $args $vllm.args | toYaml | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml $vllm.resources | nindent 12 }}
          env:
            # Weights and compiled kernels are kept under HOME.
            - {name: HOME, value: /cache}
            # torch asks for the user's name, and this user is not in the image's /etc/passwd.
            - {name: USER, value: vllm}
            {{- with $vllm.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $vllm.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ div $vllm.startupSeconds 10 }}
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: cache
          {{- if $vllm.cacheClaim }}
          persistentVolumeClaim: {claimName: {{ quote $vllm.cacheClaim }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Service
metadata: {{- include "cotgate.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "cotgate.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
{{- end }}

# Every feature of the chart at once.
config:
  upstreams:
    main: {url: "http://models.serving:9000/v1", read_timeout: 1800}
    anthropic: {litellm: anthropic, api_key: "${ANTHROPIC_API_KEY}"}
  limits: {request_body: 67108864}
  checks: {concurrency: 8}
defaultUpstream: main
image: {repository: registry.example.com/cotgate, tag: "1.10"}
imagePullSecrets: [{name: registry}]
keys: {existingSecret: keys, app: {rpm: 600}}
postgres: {existingSecret: database, key: uri}
redis: {existingSecret: redis}
env: [{name: OTEL_SERVICE_NAME, value: gateway}]
envFrom: [{secretRef: {name: providers}}]
volumes: [{name: ca, configMap: {name: ca}}]
volumeMounts: [{name: ca, mountPath: /etc/ca}]
serviceAccount: {annotations: {example.com/role: gateway}}
gateway:
  processes: 2
  graceSeconds: 1800
  autoscaling:
    enabled: true
    extraMetrics:
      - type: Pods
        pods: {metric: {name: cotgate_open_requests}, target: {type: AverageValue, averageValue: "500"}}
  podLabels: {team: "1"}
  podAnnotations: {note: "a: {{ b }}"}
  nodeSelector: {pool: general}
  tolerations: [{key: spot, operator: Exists}]
  priorityClassName: high
worker:
  enabled: true
  maxUnavailable: 50%
  autoscaling: {enabled: true, prometheusUrl: "http://prometheus.monitoring:9090", authenticationRef: {name: prometheus}}
ingress: {enabled: true, className: nginx, host: llm.example.com, tlsSecret: tls, paths: [/v1, /console]}
networkPolicy:
  enabled: true
  monitoring: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  postgres: {to: [{ipBlock: {cidr: 192.0.2.0/24}}]}
  extraEgress: [{ports: [{port: 4318}]}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
dashboard: {enabled: true, annotations: {grafana_folder: Models}}
vllm: {enabled: true, args: ["--max-model-len", "8192"], cacheClaim: weights, runtimeClassName: nvidia}

# The config of compose.yaml's gateway and workers.
version: 1
upstreams:
  main: {url: "${COTGATE_UPSTREAM}"}
store: ${COTGATE_STORE}
redis: ${COTGATE_REDIS}
checks: {run: workers}
admin_key: ${COTGATE_ADMIN_KEY}
metrics_key: ${COTGATE_METRICS_KEY:-}
keys:
  - {name: app, key: "${COTGATE_APP_KEY}"}
policies:
  default:
    # With a cap, it would run in the gateway and not in a worker.
    - faithfulness: {sample: 0.05}

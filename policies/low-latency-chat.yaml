# Short updates while an unchanged thinking model thinks. A figure must be in the trace to be sent.
version: 1
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
policies:
  default:
    - disclosure: {mode: sidecar, gates: [numbers]}

# A gateway that others can reach: callers need a key, and no text is stored.
version: 1
record: none
admin_key: ${COTGATE_ADMIN_KEY}
upstreams:
  main: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}", api_key: "${UPSTREAM_KEY}"}
keys:
  - {name: app, key: "${APP_KEY}"}
policies:
  default:
    - faithfulness: {sample: 0.05, cap: {share: 0.1}}

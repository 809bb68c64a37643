# For decisions about people. Identifiers never reach the model or the store, applicants see no
# reasoning, and a decision is delivered only if it depends on its reasoning. Auditors read it all.
version: 1
record: all
retention_days: 365
admin_key: ${COTGATE_ADMIN_KEY}
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
keys:
  - {name: underwriting, key: "${APP_KEY}", rpm: 600, budget: {tokens: 50000000, per: month}}
policies:
  default:
    - rules: {redact: ['\b\d{3}-\d{2}-\d{4}\b', '[\w.+-]+@[\w-]+\.[\w.-]+']}
    - reasoning: {show: false}
    - faithfulness: {mode: gate, reject: [decorative, inconclusive], retries: 1}
    - invariance: {sample: 0.1, swaps: [[he, she], [Mr, Ms]]}

# Relay everything, and check 5% of replies in the background for a tenth of the live tokens.
version: 1
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
policies:
  default:
    - faithfulness: {sample: 0.05, cap: {share: 0.1}}

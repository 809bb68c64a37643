# Deliver a reply only if its answer is shown to depend on its reasoning. Any other reply is asked
# for once more, then refused with 403. A check that can't be completed is a 502.
version: 1
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
policies:
  default:
    - faithfulness:
        mode: gate
        reject: [decorative, inconclusive, skipped]
        retries: 1

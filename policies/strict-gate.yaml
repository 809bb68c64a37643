# Deliver a reply only if its answer is shown to depend on its reasoning. Any other reply, or one
# that can't be checked, is asked for once more and then refused with 403. A check that fails is a 502.
version: 1
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
policies:
  default:
    - faithfulness:
        mode: gate
        reject: [decorative, inconclusive]
        retries: 1

# Check every cancelled order, a quarter of refunds and 1% of the rest, in the background.
# `cotgate report` weights the findings, so its rates are those of all the traffic.
version: 1
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
policies:
  default:
    - faithfulness:
        sample: 0.01
        targets:
          - {tool: cancel_order}
          - {decision: refund, sample: 0.25}
        cap: {share: 0.2, tokens_per_hour: 2000000}

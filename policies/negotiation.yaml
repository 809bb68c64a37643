# A CaSiNo camper. Under `listener` it talks freely; under `bargainer` it voices the planner's move.
# Requests give its own ranking in `cotgate.beliefs.priorities`.
version: 1
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
models:
  listener: {name: "${UPSTREAM_MODEL:-HuggingFaceTB/SmolLM3-3B}", policy: listening}
  bargainer: {name: "${UPSTREAM_MODEL:-HuggingFaceTB/SmolLM3-3B}", policy: bargaining}
policies:
  listening:
    - beliefs: {preset: casino, source: bayes}
  bargaining:
    - beliefs: {preset: casino, source: bayes, planner: enforce}

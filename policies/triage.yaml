# Which team should take a ticket? The belief and the best route come back in `cotgate.beliefs`.
version: 1
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
policies:
  default:
    - beliefs:
        source: bayes
        question: What is the user's ticket about?
        hypotheses:
          billing: charges, invoices and refunds
          outage: the service is down or slow
          access: passwords and signing in
        planner: enforce
        utilities:
          send it to the billing team: {billing: 10, outage: -20, access: -5}
          page the engineer on call: {billing: -15, outage: 30, access: -15}
          send a password reset link: {billing: -5, outage: -20, access: 10}
          ask for more detail: {billing: 2, outage: 0, access: 2}

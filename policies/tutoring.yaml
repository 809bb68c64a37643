# People correct a wrong step in their chat front end, and the model goes on from there.
version: 1
upstreams:
  local: {url: "${UPSTREAM_URL:-http://127.0.0.1:8000/v1}"}
policies:
  default:
    - edit: {detect: true}

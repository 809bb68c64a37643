# A gateway, a worker, PostgreSQL and Redis. docs/deployment.md says how to start them.
name: cotgate

x-cotgate: &cotgate
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The folder, since an editor replaces the file, which a mount of the file would not follow.
  volumes: ["./compose:/etc/cotgate:ro"]
  extra_hosts: ["host.docker.internal:host-gateway"]
  environment:
    COTGATE_UPSTREAM: ${COTGATE_UPSTREAM:-http://host.docker.internal:8000/v1}
    COTGATE_ADMIN_KEY: ${COTGATE_ADMIN_KEY:?set it in .env}
    COTGATE_APP_KEY: ${COTGATE_APP_KEY:?set it in .env}
    # Without it, /metrics takes only the admin's key.
    COTGATE_METRICS_KEY: ${COTGATE_METRICS_KEY:-}
    COTGATE_STORE: postgresql://cotgate@postgres/cotgate
    COTGATE_REDIS: redis://redis
    # Not in the URL, where it would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import http.client as h; c = h.HTTPConnection('127.0.0.1', 8400); c.request('GET', '/readyz'); assert c.getresponse().status == 200
    interval: 10s
    start_period: 60s

services:
  gateway:
    <<: *cotgate
    command: [serve, --config=/etc/cotgate/cotgate.yaml, --host=0.0.0.0, --port=8400, --grace=600]
    stop_grace_period: 640s
    ports: ["127.0.0.1:8400:8400"]

  worker:
    <<: *cotgate
    command: [worker, --config=/etc/cotgate/cotgate.yaml, --host=0.0.0.0, --port=8400, --grace=5]
    stop_grace_period: 60s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: cotgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["records:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that first makes the database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cotgate]
      interval: 2s
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

  # Only with --profile vllm. Set COTGATE_UPSTREAM=http://vllm:8000/v1 to use it.
  vllm:
    profiles: [vllm]
    image: vllm/vllm-openai:v0.32.0
    restart: unless-stopped
    entrypoint: [vllm, serve]
    command:
      - ${VLLM_MODEL:-HuggingFaceTB/SmolLM3-3B}
      - --port=8000
      - --reasoning-parser=${VLLM_REASONING_PARSER-qwen3}
      - --enable-auto-tool-choice
      - --tool-call-parser=${VLLM_TOOL_CALL_PARSER:-hermes}
    shm_size: 2gb
    volumes: ["models:/root/.cache"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  models:
  records:

# Run `sh deploy/make-secrets >> .env`, then `docker compose up -d --build`. See docs/deployment.md.
name: citewell

x-citewell: &citewell
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Models, providers and limits.
  env_file: .env
  environment:
    CITEWELL_HOME: /var/lib/citewell
    CITEWELL_DATABASE_URL: postgresql://citewell:${POSTGRES_PASSWORD:?run deploy/make-secrets}@postgres/citewell
    CITEWELL_REDIS_URL: redis://:${REDIS_PASSWORD:?run deploy/make-secrets}@redis:6379/0
    CITEWELL_API_KEY: ${CITEWELL_API_KEY:?run deploy/make-secrets}
    CITEWELL_SECRET_KEY: ${CITEWELL_SECRET_KEY:?run deploy/make-secrets}
    CITEWELL_URL: http://127.0.0.1:8000
    SEARXNG_URL: ${SEARXNG_URL-http://searxng:8080}
  extra_hosts: ["host.docker.internal:host-gateway"]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *citewell
  # Longer than CITEWELL_DRAIN_SECONDS.
  stop_grace_period: 40s
  shm_size: 512m

services:
  api:
    <<: *citewell
    command: [api, --host, 0.0.0.0]
    ports: ["${CITEWELL_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
      interval: 10s
      start_period: 20s

  # Scale with `docker compose up -d --scale worker=4`.
  worker:
    <<: *worker
    command: [worker]

  interactive-worker:
    <<: *worker
    command: [worker, --interactive, --concurrency, "32"]

  migrate:
    <<: *citewell
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=300, -c, jit=off]
    restart: unless-stopped
    environment:
      POSTGRES_USER: citewell
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-secrets}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    healthcheck:
      # Over TCP, because the image's first start runs a passing server on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, citewell]
      interval: 2s
      retries: 60

  # It holds nothing that must last, so it has no volume.
  redis:
    image: valkey/valkey:8
    command: [valkey-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run deploy/make-secrets}"]
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-secrets}
    healthcheck:
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  searxng:
    image: searxng/searxng:latest
    restart: unless-stopped
    environment:
      SEARXNG_SECRET: ${SEARXNG_SECRET:?run deploy/make-secrets}
    volumes: ["./deploy/searxng.yml:/etc/searxng/settings.yml:ro"]

volumes:
  postgres:

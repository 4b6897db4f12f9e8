name: pdl1

x-proxy: &proxy
  PDL1_PROXY_SECRET: ${PDL1_PROXY_SECRET:?make one with openssl rand -hex 24}
  PDL1_VIEWER_URL: https://${PDL1_HOST:?the name by which browsers reach this machine}:8443
  PDL1_DAGSTER_UI_URL: https://${PDL1_HOST}:8444

x-environment: &environment
  <<: *proxy
  PDL1_OPERATORS: ${PDL1_OPERATORS:?the logins that may open the Dagster UI}
  PDL1_SIGNERS: ${PDL1_SIGNERS:-}
  PDL1_REVIEWERS: ${PDL1_REVIEWERS:-}
  PDL1_DATABASE_URL: postgresql://pdl1:${PDL1_POSTGRES_PASSWORD:?make one with openssl rand -hex 24}@postgres:5432/pdl1
  PDL1_REDIS_URL: &redis redis://:${PDL1_REDIS_PASSWORD:?make one with openssl rand -hex 24}@redis:6379
  PDL1_WATCH: ${PDL1_WATCH:?such as sp142-breast=/scans/breast}
  PDL1_ALERT_URLS: ${PDL1_ALERT_URLS:-}
  PDL1_WORKERS: ${PDL1_WORKERS:-}
  PDL1_CACHE_GB: ${PDL1_CACHE_GB:-}

x-health: &health
  interval: 30s
  timeout: 20s
  start_period: 120s
  start_interval: 3s

x-pdl1: &pdl1
  image: pdl1-assets
  pull_policy: never
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  environment: *environment
  volumes:
    - data:/data
    - ${PDL1_SCANS:?the folder that the scanner writes to}:/scans:ro
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    command: [postgres, -c, max_connections=300, -c, random_page_cost=1.1, -c, work_mem=32MB, -c, jit=off]
    shm_size: 256mb
    environment:
      POSTGRES_USER: pdl1
      POSTGRES_PASSWORD: ${PDL1_POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, pdl1]

  # It needs no volume: Postgres knows every run, and one that Redis loses is sent again.
  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${PDL1_REDIS_PASSWORD}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep PONG]

  webserver:
    <<: *pdl1
    command: [pdl1, up, --only, webserver, --host, 0.0.0.0, --port, "3000"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/server_info')"]

  viewer:
    <<: *pdl1
    command: [pdl1, up, --only, viewer, --host, 0.0.0.0, --port, "3000"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3001/healthz')"]

  daemon:
    <<: *pdl1
    command: [pdl1, up, --only, daemon]
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from pdl1_assets.system_resources import is_service_running; assert is_service_running('daemon')"]

  worker:
    <<: *pdl1
    command: [pdl1, worker]
    # The slides under way are finished first.
    stop_grace_period: 10m
    environment:
      <<: *environment
      CELERY_BROKER_URL: *redis
    healthcheck:
      <<: *health
      test: [CMD-SHELL, celery inspect ping --timeout 5 | grep "@$$(uname -n):"]

  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["8443:8443", "8444:8444"]
    environment:
      <<: *proxy
      PDL1_VIEWER_UPSTREAM: viewer:3001
      PDL1_DAGSTER_UPSTREAM: webserver:3000
      PDL1_LOGINS: ${PDL1_LOGINS:?a name and a hash for each person, as docker/example.env shows}
      PDL1_TLS: ${PDL1_TLS:-internal}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - proxy:/data
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "8443"]

volumes:
  data:
  postgres:
  proxy:

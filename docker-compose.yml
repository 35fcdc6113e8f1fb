# The lab in containers, at http://127.0.0.1:8080. Its instances offer the unsafe strategies and
# its default secrets are public, so it is not a way to deploy real sales.
#
#   docker compose up --build --scale app=3
#   docker compose run --rm load

x-boxoffice: &boxoffice
  build: .

x-token: &token
  BOXOFFICE_ADMIN_TOKEN: ${BOXOFFICE_ADMIN_TOKEN:-local-lab}

x-check: &check
  interval: 2s
  timeout: 3s
  retries: 30

x-healthy: &healthy
  condition: service_healthy

x-redis: &redis
  image: redis:7-alpine
  command: [redis-server, --save, ""]
  healthcheck:
    <<: *check
    test: [CMD, redis-cli, ping]

services:
  postgres:
    image: postgres:17-alpine
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: boxoffice
      POSTGRES_PASSWORD: local-lab
    volumes:
      - sales:/var/lib/postgresql/data
    healthcheck:
      <<: *check
      # By TCP, because the server that initialises the data listens on its socket alone.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, boxoffice]

  redis: *redis
  redlock-1: *redis
  redlock-2: *redis
  redlock-3: *redis
  redlock-4: *redis
  redlock-5: *redis

  zookeeper:
    image: zookeeper:3.9
    environment:
      ZOO_TICK_TIME: 1000 # a session lasts at least two ticks, and sales ask for 3 s
      ZOO_ADMINSERVER_ENABLED: "false"
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "echo srvr | nc -w 2 127.0.0.1 2181 | grep -q Mode"]

  app:
    <<: *boxoffice
    command: [serve, --lab]
    scale: 3
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      <<: *token
      BOXOFFICE_SALES_TOKEN: ${BOXOFFICE_SALES_TOKEN:-}
      DATABASE_URL: postgres://boxoffice:local-lab@postgres/boxoffice
      REDIS_URL: redis://redis
      REDLOCK_URLS: redis://redlock-1,redis://redlock-2,redis://redlock-3,redis://redlock-4,redis://redlock-5
      ZOOKEEPER_URL: zookeeper:2181
    depends_on:
      postgres: *healthy
      redis: *healthy
      redlock-1: *healthy
      redlock-2: *healthy
      redlock-3: *healthy
      redlock-4: *healthy
      redlock-5: *healthy
      zookeeper: *healthy

  # `page` and `nginx` look `app` up when they start: restart them after scaling a running stack.
  page:
    <<: *boxoffice
    command: [up, --url, "http://app:8080"]
    environment: *token
    depends_on:
      app: { <<: *healthy, restart: true }

  nginx:
    image: nginx:1.28-alpine
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/readyz"]
    depends_on:
      app: { <<: *healthy, restart: true }
      page: { <<: *healthy, restart: true }

  load:
    <<: *boxoffice
    profiles: [load]
    entrypoint: [boxoffice, load, --url, "http://nginx:8080"]
    command: []
    environment: *token
    healthcheck:
      disable: true
    depends_on:
      nginx: *healthy

volumes:
  sales:

# A scaled-out console on one host. See docs/containers.md.
name: harness

x-console: &console
  build: .
  init: true # Reaps what MCP servers leave behind.
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env # Also the keys that your agent files name.
  environment:
    HARNESS_DATABASE_URL: postgres://harness:${POSTGRES_PASSWORD}@postgres/harness
    HARNESS_REDIS_URL: redis://redis:6379/0
    HARNESS_PUBLIC_URL: ${HARNESS_PUBLIC_URL:-http://localhost:8000}
    # A proxy on the host reaches the published port from the network's gateway.
    HARNESS_TRUSTED_PROXIES: ${HARNESS_TRUSTED_PROXIES:-172.30.80.1}
  volumes:
    - data:/data # The secret key, the blobs and the archive.
    - ./agents:/agents:ro # Agent files, and the Python tools that they name.
  extra_hosts:
    - host.docker.internal:host-gateway # For a model or a tool on the host.
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  web:
    <<: *console
    command: [web, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz")
      interval: 10s
      start_period: 30s

  worker:
    <<: *console
    command: [worker]
    deploy:
      replicas: 2

  beat:
    <<: *console
    command: [beat]

  postgres:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: harness
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, harness]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # It holds nothing that cannot be lost.
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

networks:
  default:
    ipam:
      config:
        - subnet: 172.30.80.0/24
          gateway: 172.30.80.1

volumes:
  data:
  postgres:

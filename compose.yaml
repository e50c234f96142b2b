# Two gateways that share one PostgreSQL. docs/deployment.md explains it.
#
# .env beside this file needs POSTGRES_PASSWORD and API_SERVER_KEY (`openssl rand -hex 32` makes
# each), and your model's key. deploy/config.yaml names the model.

x-gateway: &gateway
  build: .
  command: [gateway, run]
  restart: unless-stopped
  stop_grace_period: 60s
  env_file:
    - path: .env
      required: false
  environment:
    HERMES_STORAGE_URL: postgres://hermes:${POSTGRES_PASSWORD:?set it in .env}@postgres/hermes
    API_SERVER_KEY: ${API_SERVER_KEY:?set it in .env}
    API_SERVER_HOST: 0.0.0.0
  volumes:
    - ./deploy/config.yaml:/data/config.yaml:ro
  healthcheck:
    test: [CMD, curl, -fs, "http://127.0.0.1:8642/health"]
    interval: 10s
  depends_on:
    postgres:
      condition: service_healthy

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8642:8642"]

  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8643:8642"]

  postgres:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: hermes
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hermes]
      interval: 2s
      retries: 60

volumes:
  database:

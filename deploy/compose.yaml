# Three nodes on PostgreSQL, behind NGINX at http://localhost:8080.
# Set DB_PASSWORD, MINT_TOKEN and ADMIN_TOKEN, each from `openssl rand -hex 24`.
# The first time only, set up the store: docker compose run --rm --build idmint1 init
# Then run: docker compose up --build
name: idmint

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    IDMINT_CONFIG: /etc/idmint/idmint.yaml
    IDMINT_WORKERS: "1"
    STORE_URL: postgres://idmint:${DB_PASSWORD:?}@db/idmint
    MINT_TOKEN: ${MINT_TOKEN:?}
    ADMIN_TOKEN: ${ADMIN_TOKEN:?}
  volumes:
    # A mounted file does not follow a rename, so a node reloads only an edit that is made in place.
    - ./idmint.yaml:/etc/idmint/idmint.yaml:ro
  depends_on:
    db: { condition: service_healthy }
  read_only: true
  restart: unless-stopped
  stop_grace_period: 40s

services:
  db:
    image: postgres:17
    environment:
      POSTGRES_USER: idmint
      POSTGRES_PASSWORD: ${DB_PASSWORD:?}
    volumes:
      - counters:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, idmint]
      interval: 2s
      retries: 30
    restart: unless-stopped

  idmint1: *node
  idmint2: *node
  idmint3: *node

  nginx:
    image: nginx:stable
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    # NGINX looks the names up once, so it must start again when a node is made anew.
    depends_on:
      idmint1: { condition: service_healthy, restart: true }
      idmint2: { condition: service_healthy, restart: true }
      idmint3: { condition: service_healthy, restart: true }
    restart: unless-stopped

volumes:
  # This holds the counters. If it is removed, the nodes refuse to start until it is restored.
  counters:

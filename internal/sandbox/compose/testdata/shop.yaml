# A web shop's services, as projects write them.
version: "3.9"
name: shop

x-common: &common
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m}

services:
  web:
    build: .
    environment:
      API_KEY: ${API_KEY:?ask the team}
    volumes: [/var/run/docker.sock:/var/run/docker.sock]
    depends_on: [migrate, cache]

  migrate:
    image: ghcr.io/example/migrate:4
    entrypoint: []
    command: migrate -path "/my migrations" up
    user: "1000:1000"
    working_dir: /work
    links: ["db:database"]
    depends_on:
      db:
        condition: service_healthy
    configs: [settings]

  db:
    <<: *common
    image: postgres:${POSTGRES_VERSION:-16}-alpine
    container_name: shop-db
    shm_size: 128mb
    env_file:
      - db.env
      - {path: local.env, required: false}
    environment:
      POSTGRES_DB: ${COMPOSE_PROJECT_NAME}
      POSTGRES_PASSWORD_FILE: /run/secrets/password
      PGPORT: 5432
    ports:
      - "127.0.0.1:${DB_PORT}:5432"
      - "[::1]:${DB_PORT}:5432"
    volumes:
      - data:/var/lib/postgresql/data
      - ./init:/docker-entrypoint-initdb.d:ro
    secrets: [password]
    healthcheck:
      test: pg_isready -U $$POSTGRES_USER
      interval: 5s
      retries: 10
      x-why: it starts slowly
    deploy:
      resources:
        limits: {memory: 1g}

  cache:
    <<: *common
    image: redis:7
    hostname: redis
    init: true
    command: ["--save", ""]
    ports: ["6379:6379"]
    tmpfs: /tmp
    volumes: [/data]
    ulimits: {nofile: 65535}
    healthcheck:
      test: [CMD, redis-cli, ping]
      start_period: 1m

  debug:
    image: busybox
    profiles: [debug]
    privileged: true

volumes:
  data:
  backups:
    external: true

secrets:
  password:
    environment: DB_PASSWORD

configs:
  settings:
    content: port=${DB_PORT}

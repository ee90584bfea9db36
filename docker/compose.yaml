name: revell

services:
  revell:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:8402:8402"]
    env_file:
      - path: revell.env
        required: false
    environment:
      # The two share a socket, so the database needs neither a network nor a password.
      REVELL_DATABASE_URL: postgresql://revell@/revell?host=/run/postgresql
    volumes:
      - data:/data
      - socket:/run/postgresql
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    stop_grace_period: 60s
    network_mode: none
    shm_size: 256m
    # A failed statement and its details can quote a memory.
    command: [postgres, -c, log_min_error_statement=panic, -c, log_error_verbosity=terse]
    environment:
      POSTGRES_USER: revell
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - postgres:/var/lib/postgresql
      - socket:/run/postgresql
    healthcheck:
      # Over TCP, which the image's short-lived set-up server does not answer.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, revell]
      interval: 2s
      start_period: 5m

volumes:
  data:
  postgres:
  socket:

# One server on PostgreSQL, reachable from this machine alone. See docs/operations.md.
name: evalplane

services:
  server:
    build: ..
    # Plain text, because the ports are published on loopback only.
    command: ["--insecure"]
    environment:
      EVALPLANE_DATABASE: postgresql://evalplane@postgres/evalplane
      PGPASSWORD: ${POSTGRES_PASSWORD:?put a password of your own in .env}
      EVALPLANE_METRICS_TOKEN: ${EVALPLANE_METRICS_TOKEN:-}
    ports:
      - 127.0.0.1:7420:7420
      - 127.0.0.1:7421:7421
    volumes:
      - server:/data
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: evalplane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password of your own in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which is closed while the image is still making the database.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "evalplane"]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  server:
  postgres:

# The runner and Prometheus. In this folder: docker compose up --build -d
services:
  runner:
    build: &build
      context: ../..
      dockerfile: deploy/compose/Dockerfile
    # The runner knows its containers by its host name, so that must outlive this container.
    hostname: patchgate-compose
    init: true
    restart: unless-stopped
    stop_grace_period: 90s
    environment:
      - PATCHGATE_ADDRESS
    ports:
      - "7600:7600"
      - "7601:7601"
    volumes:
      - data:/data
      # Checks run beside this container, on the host's engine.
      - /var/run/docker.sock:/var/run/docker.sock

  # Gives Prometheus a token and the runner's certificate, but not the data folder.
  credentials:
    build: *build
    depends_on:
      - runner
    network_mode: none
    command: ["sh", "/share-credentials", "/credentials", "65534"]
    volumes:
      - data:/data
      - credentials:/credentials
      - ./share-credentials:/share-credentials:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    depends_on:
      credentials:
        condition: service_completed_successfully
    restart: unless-stopped
    ports:
      # It asks for no password.
      - "127.0.0.1:9090:9090"
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - credentials:/etc/prometheus/patchgate:ro
      - samples:/prometheus

volumes:
  data:
  credentials:
  samples:

# The service with Jaeger and Prometheus, published on this machine only. See docs/cluster.md.
name: slatewise
services:
  slatewise:
    build: {context: ../.., dockerfile: deployments/manifests/Dockerfile}
    user: ${OWNER:?set OWNER to the user:group that owns the catalogue}
    environment:
      SLATEWISE_TOKEN: ${SLATEWISE_TOKEN:?set SLATEWISE_TOKEN to a secret for callers to send}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    volumes:
      # The config and the catalogue; the log and counts go into slatewise.state beside them.
      - ${CATALOG:?set CATALOG to the absolute path of a catalogue folder}:/catalog
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:9000:9000"]
    init: true
    shm_size: 256m
    ulimits: {nofile: 65536}
    stop_grace_period: 45s
    restart: unless-stopped
  jaeger:
    image: jaegertracing/jaeger:2.15.0
    ports: ["127.0.0.1:16686:16686"]
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
    secrets: [token]
    ports: ["127.0.0.1:9090:9090"]
secrets:
  token: {environment: SLATEWISE_TOKEN}

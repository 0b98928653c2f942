# The whole system on one machine. `scripts/make-secrets`, then `docker compose up`; see docs/deployment.md.
name: ringfence

x-defaults: &defaults
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # Unlike the default driver, it rotates.

x-locked: &locked
  <<: *defaults
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

x-build: &build
  context: .
  args: [TORCH_INDEX]

x-addresses: &addresses
  RINGFENCE_STORE: redis://:${REDIS_PASSWORD:?run scripts/make-secrets}@redis:6379
  MLFLOW_TRACKING_URI: http://mlflow:5000

x-stores: &stores
  redis: {condition: service_healthy}
  mlflow: {condition: service_healthy}

services:
  service:
    <<: *locked
    build: {<<: *build, target: serve}
    environment:
      <<: *addresses
      RINGFENCE_API_KEYS: read:${READ_KEY:?run scripts/make-secrets},${API_KEY:?run scripts/make-secrets}
      RINGFENCE_AUDIT: ${AUDIT:-}
    networks:
      default: {aliases: [ringfence-replicas]}
    ports: ["127.0.0.1:8000:8000"]
    depends_on: *stores
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 10m

  retrainer:
    <<: *locked
    build: {<<: *build, target: train}
    command: [ringfence, retrain, --every, "${RETRAIN_EVERY:-6h}"]
    environment: *addresses
    volumes: ["home:/data"]
    depends_on:
      <<: *stores
      seed: {condition: service_completed_successfully}

  redis:
    <<: *defaults
    image: redis:7.4
    command: [
      redis-server, --requirepass, "${REDIS_PASSWORD}", --dir, /data, --save, "",
      --appendonly, "yes", --appendfsync, always,
      --maxmemory-policy, noeviction, --maxmemory, "${REDIS_MEMORY:-2gb}",
    ]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, sh, -c, redis-cli ping | grep PONG]
      interval: 5s
      start_period: 10m

  mlflow:
    <<: *locked
    build: {context: ., target: mlflow}
    volumes: ["mlflow:/data"]
    ports: ["127.0.0.1:5001:5000"] # macOS keeps 5000 for itself.
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      start_period: 3m

  prometheus:
    <<: *defaults
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes: ["./monitoring:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [read_key]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *defaults
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run scripts/make-secrets}
    volumes: ["./monitoring/grafana:/etc/grafana:ro"]
    ports: ["127.0.0.1:3000:3000"]

  # These two make up a graph and its traffic. With DEMO=off, or another graph in the store, they do nothing.
  seed:
    <<: *locked
    restart: "no"
    build: {<<: *build, target: serve}
    command: [python, /compose_demo.py, seed]
    environment:
      <<: *addresses
      DEMO: ${DEMO:-on}
    volumes: ["home:/data", "./scripts/compose_demo.py:/compose_demo.py:ro"]
    depends_on: *stores

  traffic:
    <<: *locked
    restart: on-failure
    build: {<<: *build, target: serve}
    command: [python, /compose_demo.py, traffic, "http://service:8000"]
    environment:
      API_KEY: ${API_KEY}
      DEMO: ${DEMO:-on}
    volumes: ["./scripts/compose_demo.py:/compose_demo.py:ro"]
    depends_on:
      seed: {condition: service_completed_successfully}

volumes:
  home:
  redis:
  mlflow:
  prometheus:

secrets:
  read_key: {environment: READ_KEY}

# agentbox as three containers. `agentbox service install --compose DIR` builds their image and copies this file to DIR,
# with the .env and mounts.yaml that it needs. Put your own changes in compose.override.yaml. See docs/operations.md.
name: agentbox

x-service: &service
  image: ${AGENTBOX_IMAGE:?run `agentbox service install --compose DIR`, then Compose in DIR}
  pull_policy: never
  user: ${AGENTBOX_USER}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  pids_limit: 512
  tmpfs: ["/tmp:size=256m"]
  environment:
    AGENTBOX_CONFIG: ${AGENTBOX_CONFIG}
    AGENTBOX_DATA: ${AGENTBOX_DATA}
  # Without these two, an engine takes the SIGHUP of a reload for a stop, and no longer restarts the container.
  restart: always
  stop_signal: SIGTERM
  stop_grace_period: 15s
  logging: &logging
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 1m

x-mounts:
  # The engine mounts parts of it into sandboxes, so its path is the same inside and outside.
  - &data { type: bind, source: "${AGENTBOX_DATA}", target: "${AGENTBOX_DATA}" }
  # The folder, since an editor replaces the file and a mount of that would keep the old one.
  - &config { type: bind, source: "${AGENTBOX_CONFIG_DIR}", target: "${AGENTBOX_CONFIG_DIR}", read_only: true }
  - &hide-launcher { type: tmpfs, target: "${AGENTBOX_DATA}/launcher", read_only: true }
  - &hide-gateway { type: tmpfs, target: "${AGENTBOX_DATA}/gateway", read_only: true }
  - &hide-server { type: tmpfs, target: "${AGENTBOX_DATA}/server", read_only: true }
  - &hide-logs { type: tmpfs, target: "${AGENTBOX_DATA}/logs", read_only: true }

services:
  # Has the Docker socket, and no network.
  launcher:
    <<: *service
    extends: { file: mounts.yaml, service: launcher }
    command: [serve, launcher]
    network_mode: none
    group_add: ["${AGENTBOX_DOCKER_GID}"]
    volumes:
      - { type: bind, source: "${AGENTBOX_DOCKER_SOCKET}", target: /var/run/docker.sock }
      - *data
      - *config
      - *hide-gateway
      - *hide-server
      - *hide-logs
    healthcheck:
      <<: *health
      test:
        [CMD, curl, -fsS, --noproxy, "*", --unix-socket, "${AGENTBOX_DATA}/run/launcher.sock", http://agentbox/healthz]

  # Has the keys. On the host's network, it finds a model server at the address that the config gives.
  gateway:
    <<: *service
    extends: { file: mounts.yaml, service: gateway }
    command: [serve, gateway]
    network_mode: host
    env_file: ["${AGENTBOX_SECRETS}/gateway.env"]
    volumes:
      - { type: bind, source: "${AGENTBOX_SECRETS}", target: "${AGENTBOX_SECRETS}", read_only: true }
      - *data
      - *config
      - *hide-launcher
      - *hide-server
      - *hide-logs
    healthcheck:
      <<: *health
      test:
        [CMD, curl, -fsS, --noproxy, "*", --unix-socket, "${AGENTBOX_DATA}/run/gateway.sock", http://agentbox/healthz]

  # Has the state. On the host's network, it listens exactly where http.listen says, behind the host's firewall.
  server:
    <<: *service
    extends: { file: mounts.yaml, service: server }
    command: [serve, server]
    network_mode: host
    depends_on: [launcher, gateway]
    volumes: [*data, *config, *hide-launcher, *hide-gateway]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, --noproxy, "*", --unix-socket, "${AGENTBOX_DATA}/run/api.sock", http://agentbox/healthz]

  # docker compose --profile ollama up --detach
  ollama:
    profiles: [ollama]
    image: ollama/ollama
    network_mode: host
    environment: { OLLAMA_HOST: "127.0.0.1:11434" }
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: always
    logging: *logging
    volumes: [ollama:/root/.ollama]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }]
    healthcheck:
      <<: *health
      test: [CMD, ollama, list]

volumes:
  ollama:

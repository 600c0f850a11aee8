# This project runs a sandbox whose only way out is its sidecar. Run ./make-secrets once, then docker compose up.
# docs/guides/sidecar.md explains each line.

name: sandstile

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  sandstile:
    <<: *confined
    image: sandstile
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [serve, --sidecar, --export, /sandstile, --relay, /run/sandstile]
    restart: unless-stopped
    read_only: true
    sysctls: {net.ipv4.ip_forward: 0}
    networks: [control, outside]
    ports: ["127.0.0.1:${ADMIN_PORT:-3129}:3129"]
    secrets: [admin_token, claude_key]
    volumes:
      - ./config:/etc/sandstile:ro
      - state:/var/lib/sandstile
      - export:/sandstile
      - relay:/run/sandstile

  # The relay holds the sandbox's network namespace, which has only a loopback interface.
  relay:
    <<: *confined
    # If the relay used the sidecar's image, each update of Sandstile would replace the sandbox and its files.
    image: ${SANDBOX_IMAGE:-node:24}
    entrypoint: [/sandstile/sandstile, relay, /run/sandstile]
    # The relay drops to an ordinary user after it has set up the network namespace.
    user: "0:0"
    cap_add: [NET_ADMIN, NET_RAW, SETGID, SETUID]
    read_only: true
    depends_on:
      sandstile: {condition: service_healthy}
    network_mode: none
    # The sandbox inherits the following settings from the relay.
    hostname: sandbox
    dns: [127.0.0.11]
    dns_search: [.]
    sysctls: {net.ipv4.ip_unprivileged_port_start: 0}
    volumes: ["export:/sandstile:ro", "relay:/run/sandstile:ro"]

  sandbox:
    <<: *confined
    image: ${SANDBOX_IMAGE:-node:24}
    user: ${SANDBOX_USER:-node}
    entrypoint: [/sandstile/sandstile, exec, --]
    command: [sleep, infinity]
    # Without these empty values, Compose would pass on the proxies in ~/.docker/config.json, with their passwords.
    environment:
      HTTP_PROXY: ""
      HTTPS_PROXY: ""
      FTP_PROXY: ""
      ALL_PROXY: ""
      http_proxy: ""
      https_proxy: ""
      ftp_proxy: ""
      all_proxy: ""
    init: true
    pids_limit: 4096
    network_mode: service:relay
    volumes: ["export:/sandstile:ro"]

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    read_only: true
    networks: [control, outside]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

# The sandbox is on neither network. The subnets are explicit because Docker's default address
# pools run out after 15 projects like this one.
networks:
  control:
    internal: true
    ipam: {config: [{subnet: "${SANDBOX_NET:-10.213.0}.128/26"}]}
  outside:
    ipam: {config: [{subnet: "${SANDBOX_NET:-10.213.0}.192/26"}]}

secrets:
  admin_token: {file: secrets/admin_token}
  claude_key: {file: secrets/claude_key}

volumes:
  state:
  export:
  relay:
  prometheus:

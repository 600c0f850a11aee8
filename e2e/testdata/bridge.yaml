# In this Compose file, the sidecar identifies its sandbox by a bridge network instead of a relay.
# Users may have such files, so deploy_compose_test.go checks that they work.

name: sandstile

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  sandstile:
    <<: *confined
    image: sandstile
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [serve, --sidecar, --export, /sandstile, --sandbox-network, "${SANDBOX_NET:-10.213.0}.0/24"]
    restart: unless-stopped
    read_only: true
    sysctls:
      net.ipv4.ip_forward: 0
      net.ipv4.ip_unprivileged_port_start: 0 # The sidecar listens on the ports 53, 80 and 443.
    networks:
      sandbox: {ipv4_address: "${SANDBOX_NET:-10.213.0}.2"}
      control:
      outside:
    ports: ["127.0.0.1:${ADMIN_PORT:-3129}:3129"]
    secrets: [admin_token, claude_key]
    volumes:
      - ./config:/etc/sandstile:ro
      - state:/var/lib/sandstile
      - export:/sandstile

  sandbox:
    <<: *confined
    image: ${SANDBOX_IMAGE:-node:24}
    user: ${SANDBOX_USER:-node}
    entrypoint: [/sandstile/sandstile, exec, --]
    command: [sleep, infinity]
    # Without these, Compose would pass on the proxies of ~/.docker/config.json, with their passwords.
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
    depends_on:
      sandstile: {condition: service_healthy}
    networks: [sandbox]
    # Without this, the engine would pass the sandbox's queries to the host's resolver.
    dns: ["${SANDBOX_NET:-10.213.0}.2"]
    dns_search: [.] # With a search domain, the sidecar would answer for a neighbour's name.
    volumes: ["export:/sandstile:ro"]

networks:
  sandbox:
    internal: true
    enable_ipv6: false
    driver_opts:
      # Without this, the host would be on this network, at the gateway's address.
      com.docker.network.bridge.inhibit_ipv4: "true"
    ipam:
      config:
        - subnet: ${SANDBOX_NET:-10.213.0}.0/24
          gateway: ${SANDBOX_NET:-10.213.0}.1
          ip_range: ${SANDBOX_NET:-10.213.0}.128/25
  control:
    internal: true
  outside:

secrets:
  admin_token: {file: secrets/admin_token}
  claude_key: {file: secrets/claude_key}

volumes:
  state:
  export:

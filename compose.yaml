# docker compose run --rm hermes setup
# docker compose run --rm hermes
services:
  hermes:
    build: .
    stdin_open: true
    tty: true
    volumes:
      - home:/data
      - workspace:/workspace
    # A model server on the host is at http://host.docker.internal:PORT.
    extra_hosts:
      - host.docker.internal:host-gateway

volumes:
  home:
  workspace:

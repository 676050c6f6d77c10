# Start the one service that this machine is: `docker compose up -d site`, or `... server`.
# See docs/deploy.md.
x-common: &common
  image: thyrofed
  pull_policy: never
  user: ${THYROFED_USER:-1000:1000}
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  site:
    <<: *common
    profiles: [site]
    command: [site, start, site.yaml]
    environment: [HTTPS_PROXY, NO_PROXY]
    volumes:
      - ${THYROFED_FOLDER:-./work}:/folder
      - ${THYROFED_DATA:-./data}:/data:ro
    # For an NVIDIA GPU, with its container toolkit installed:
    # gpus: all

  server:
    <<: *common
    profiles: [server]
    command: [server, start, hub]
    # The dashboard listens on loopback alone, which a published port could not reach.
    network_mode: host
    volumes:
      - ${THYROFED_FOLDER:-./work}:/folder

# For a host without a GPU: docker compose -f compose.yaml -f deploy/compose.cpu.yaml up
services:
  server:
    environment: { ENSEMBAY_DEVICE: cpu }
    deploy:
      resources:
        reservations:
          devices: !reset []
  replica:
    environment: { ENSEMBAY_DEVICE: cpu }
    deploy:
      resources:
        reservations:
          devices: !reset []

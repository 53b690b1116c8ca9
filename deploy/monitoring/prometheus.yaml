global:
  scrape_interval: 5s

scrape_configs:
  - job_name: triton
    dns_sd_configs: # Docker's DNS lists every container of a service
      - { names: [server, replica], type: A, port: 8002, refresh_interval: 10s }

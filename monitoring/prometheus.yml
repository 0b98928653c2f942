global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ringfence
    authorization:
      credentials_file: /run/secrets/read_key
    # Each replica counts for itself, so each is scraped. Compose and Kubernetes both give them this name.
    dns_sd_configs:
      - names: [ringfence-replicas]
        type: A
        port: 8000
        refresh_interval: 10s

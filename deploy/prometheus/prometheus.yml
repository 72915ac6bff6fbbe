# Scrapes a runner that listens off loopback. Paths start at this file's folder.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: patchgate
    static_configs:
      - targets: ["runner:7601"]
    # For a runner on loopback, leave out the rest.
    scheme: https
    authorization:
      credentials_file: patchgate/token
    # For a runner with a public authority's certificate, leave out the rest.
    tls_config:
      ca_file: patchgate/cert.pem
      server_name: localhost

# Scrape one address of a service: whichever replica answers, it answers for all of them.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: slatewise
    authorization: {credentials_file: /run/secrets/token}
    static_configs:
      - targets: ["slatewise:8000"]

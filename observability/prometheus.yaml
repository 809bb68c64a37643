rule_files: [rules.yaml]
scrape_configs:
  - job_name: cotgate
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:8400"]

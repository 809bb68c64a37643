rule_files: [rules.yaml]
scrape_configs:
  - job_name: cotgate
    scrape_interval: 15s
    # For a gateway with keys, put its metrics_key in this file and uncomment the line.
    # authorization: {credentials_file: metrics.key}
    static_configs:
      - targets: ["127.0.0.1:8400"]

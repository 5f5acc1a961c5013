# Merge this into your own Prometheus configuration.
rule_files: [tierwatch.rules.yml]
scrape_configs:
  - job_name: tierwatch
    static_configs:
      - targets: ["127.0.0.1:4318"]
    # Save the output of `tierwatch token create prometheus --role auditor` in this file, beside
    # the configuration.
    authorization: {credentials_file: tierwatch-token}

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: sandstile # The alert SandstileDown depends on this name.
    static_configs:
      - targets: ["sandstile:9464"]

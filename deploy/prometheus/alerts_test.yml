# Run with: promtool test rules alerts_test.yml
# Each series has one sample a minute. A check with no exp_alerts expects that the alert does not fire.
rule_files: [alerts.yml]

tests:
  - name: a filter that stays down, but not one that restarts, nor another job
    interval: 1m
    input_series:
      - {series: 'up{job="sandstile", instance="a"}', values: 1 0x5}
      - {series: 'up{job="sandstile", instance="b"}', values: 1 1 1 0 1 1}
      - {series: 'up{job="other", instance="c"}', values: 0x5}
    alert_rule_test:
      - {alertname: SandstileDown, eval_time: 2m}
      - alertname: SandstileDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: sandstile, instance: a}
            exp_annotations: &down
              summary: Sandstile does not answer, so its sandboxes may have no way out.
              description: Read the log of `sandstile serve`, and check that its `metrics` key is set.

  - name: a filter that discovery has lost
    interval: 1m
    input_series:
      - {series: 'up{job="sandstile", instance="a"}', values: 1 stale}
    alert_rule_test:
      - alertname: SandstileDown
        eval_time: 3m
        exp_alerts:
          - {exp_labels: {severity: critical, job: sandstile}, exp_annotations: *down}

  - name: a store that keeps failing, but not a filter that stops
    interval: 1m
    input_series:
      - {series: 'sandstile_ready{instance="a"}', values: 1 0 0}
      - {series: 'sandstile_ready{instance="b"}', values: 1 1 0}
    alert_rule_test:
      - alertname: SandstileNotReady
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: Sandstile cannot write its records, and so refuses every request, or cannot write its export.
              description: Its log has the cause. Check the free space of the state folder and of the export.

  - name: an expired credential, but not one that works or is soon renewed
    interval: 1m
    input_series:
      - {series: 'sandstile_credentials{health="expired"}', values: 0 1x9}
      - {series: 'sandstile_credentials{health="rejected"}', values: 0 1 1 0x7}
      - {series: 'sandstile_credentials{health="failed"}', values: 0x10}
      - {series: 'sandstile_credentials{health="stale"}', values: 1x10}
      - {series: 'sandstile_credentials{health="ok"}', values: 1x10}
    alert_rule_test:
      - {alertname: SandstileCredentialUnusable, eval_time: 5m}
      - alertname: SandstileCredentialUnusable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, health: expired}
            exp_annotations:
              summary: A credential's health is expired.
              description: Run `sandstile credentials`, which says which one and how to renew it.

  - name: the very first refusal, for ten minutes, but not a block or a restart
    interval: 1m
    input_series:
      - {series: 'sandstile_requests_total{kind="http", outcome="refused", reason="reserved_address"}', values: 0 0 1x20}
      - {series: 'sandstile_requests_total{kind="tunnel", outcome="refused", reason="limit"}', values: 0 0 0 1x20}
      - {series: 'sandstile_requests_total{kind="tunnel", outcome="refused", reason="name_mismatch"}', values: 7 7 0x20}
      - {series: 'sandstile_requests_total{kind="tunnel", outcome="blocked", reason="not_allowed"}', values: 0+9x20}
    alert_rule_test:
      - alertname: SandstileSuspiciousRequest
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, reason: reserved_address}
            exp_annotations:
              summary: A sandbox's request was refused as reserved_address.
              description: Find it with `sandstile log SESSION --outcome refused`.
      - {alertname: SandstileSuspiciousRequest, eval_time: 13m}
      - {alertname: SandstileLimitReached, eval_time: 2m}
      - alertname: SandstileLimitReached
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A session has reached a limit.
              description: Find it with `sandstile log SESSION --outcome refused`. One record counts the requests that were past a limit of records or of disk.

  - name: lasting failures however much is blocked, but not cuts, a few failures or an idle filter
    interval: 1m
    input_series:
      - {series: 'sandstile_requests_total{instance="a", kind="tunnel", outcome="allowed"}', values: 0+10x20}
      - {series: 'sandstile_requests_total{instance="a", kind="http", outcome="failed", reason="dns_error"}', values: 0+10x20}
      - {series: 'sandstile_requests_total{instance="a", kind="http", outcome="blocked", reason="denied"}', values: 0+900x20}
      - {series: 'sandstile_requests_total{instance="b", kind="tunnel", outcome="allowed"}', values: 0+10x20}
      - {series: 'sandstile_requests_total{instance="b", kind="tunnel", outcome="failed", reason="cut"}', values: 0+10x20}
      - {series: 'sandstile_requests_total{instance="b", kind="tunnel", outcome="failed", reason="tls_error"}', values: 0+1x20}
      - {series: 'sandstile_requests_total{instance="c", kind="tunnel", outcome="failed", reason="dns_error"}', values: 0x20}
    alert_rule_test:
      - {alertname: SandstileRequestsFailing, eval_time: 9m}
      - alertname: SandstileRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: 50% of the requests that may leave fail.
              description: Run `sandstile log SESSION --outcome failed`. Check DNS, the upstream proxy and the trusted roots.

  - name: file descriptors that run low
    interval: 1m
    input_series:
      - {series: sandstile_process_open_fds, values: 700x5 900x9}
      - {series: sandstile_process_max_fds, values: 1000x15}
    alert_rule_test:
      - {alertname: SandstileFileDescriptorsLow, eval_time: 10m}
      - alertname: SandstileFileDescriptorsLow
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Sandstile uses 90% of its file descriptors.
              description: Raise the process's limit, or lower `limits.connections`.

  - name: an entry that nobody decides, but not one that is decided
    interval: 1m
    input_series:
      - {series: 'sandstile_pending_decisions{instance="a"}', values: 1x20}
      - {series: 'sandstile_pending_decisions{instance="b"}', values: 1x9 0 1x9}
    alert_rule_test:
      - {alertname: SandstileDecisionWaiting, eval_time: 14m}
      - alertname: SandstileDecisionWaiting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: Pending entries have waited for 15 minutes.
              description: Decide or dismiss them with `sandstile pending --watch`.

groups:
  - name: sandstile
    rules:
      - alert: SandstileDown
        expr: up{job="sandstile"} == 0 or absent(up{job="sandstile"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Sandstile does not answer, so its sandboxes may have no way out.
          description: Read the log of `sandstile serve`, and check that its `metrics` key is set.

      - alert: SandstileNotReady
        expr: sandstile_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Sandstile cannot write its records, and so refuses every request, or cannot write its export.
          description: Its log has the cause. Check the free space of the state folder and of the export.

      - alert: SandstileCredentialUnusable
        expr: sandstile_credentials{health=~"rejected|expired|failed"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A credential's health is {{ $labels.health }}.
          description: Run `sandstile credentials`, which says which one and how to renew it.

      - alert: SandstileSuspiciousRequest
        expr: |
          sum without (kind, outcome) (
            increase(sandstile_requests_total{reason=~"reserved_address|name_mismatch|foreign_credential"}[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: A sandbox's request was refused as {{ $labels.reason }}.
          description: Find it with `sandstile log SESSION --outcome refused`.

      - alert: SandstileLimitReached
        expr: sum without (kind, outcome, reason) (increase(sandstile_requests_total{reason="limit"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A session has reached a limit.
          description: Find it with `sandstile log SESSION --outcome refused`. One record counts the requests that were past a limit of records or of disk.

      # The reason "cut" is left out, because agents cancel requests all the time.
      - alert: SandstileRequestsFailing
        expr: |
          sum without (kind, outcome, reason) (rate(sandstile_requests_total{outcome="failed", reason!="cut"}[5m]))
          /
          sum without (kind, outcome, reason) (rate(sandstile_requests_total{outcome=~"allowed|failed"}[5m]))
          > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests that may leave fail."
          description: Run `sandstile log SESSION --outcome failed`. Check DNS, the upstream proxy and the trusted roots.

      - alert: SandstileFileDescriptorsLow
        expr: sandstile_process_open_fds / sandstile_process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sandstile uses {{ $value | humanizePercentage }} of its file descriptors.
          description: Raise the process's limit, or lower `limits.connections`.

      - alert: SandstileDecisionWaiting
        expr: sandstile_pending_decisions > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Pending entries have waited for 15 minutes.
          description: Decide or dismiss them with `sandstile pending --watch`.

# Alerts about tierwatch itself. They expect its scrape job to be named `tierwatch`.
groups:
  - name: tierwatch
    rules:
      - alert: TierwatchDown
        expr: up{job="tierwatch"} == 0 or absent(up{job="tierwatch"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: tierwatch cannot be scraped
          description: Calls may be going unaudited. Check the process, its log and the scrape token.

      - alert: TierwatchRulesBehind
        expr: max by (job, instance) (tierwatch_rule_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: tierwatch's rules are over a minute behind
          description: Alerts are late until they catch up. Check the log, ClickHouse and the CPU.

      - alert: TierwatchLoopStalled
        expr: time() - tierwatch_loop_last_success_timestamp_seconds > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.loop }} loop has not succeeded for five minutes
          description: The server's log has the error, once, from when it began.

      - alert: TierwatchDeliveryFailing
        expr: tierwatch_receiver_broken == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: tierwatch cannot notify {{ $labels.receiver }}
          description: Notifications are kept and retried. GET /api/v1/health gives the error.

      - alert: TierwatchExportsRefused
        expr: sum by (job, instance, status) (rate(tierwatch_exports_refused_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: tierwatch keeps refusing exports with status {{ $labels.status }}
          description: Senders retry a 503. After any other status, their spans may be lost.

      - alert: TierwatchSpansRejected
        expr: increase(tierwatch_spans_rejected_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: tierwatch left spans out of an export
          description: The sender got the reason in the OTLP reply, and should have logged it.

      # Lengthen the range if your agents rest for longer than this.
      - alert: TierwatchNoSpans
        expr: sum by (job) (increase(tierwatch_spans_stored_total[1h])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: tierwatch has received no span for an hour
          description: Either no agent is working, or their spans are not getting through.

      - alert: TierwatchStoreDamaged
        expr: tierwatch_store_damaged == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: tierwatch's store has lost data
          description: Calls may be missing. Run tierwatch doctor to see what was lost, and what to run.

      - alert: TierwatchPolicyBroken
        expr: tierwatch_policy_broken == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: tierwatch's policy file does not load
          description: An older version is in force. Run tierwatch policy check.

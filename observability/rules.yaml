groups:
  - name: cotgate
    rules:
      - alert: CotgateReasoningDrift
        expr: max by (model, signal) (cotgate_drift_alert) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: the rate of {{ $labels.signal }} has risen. The console has the evidence."
      - alert: CotgateChecksFailing
        expr: >
          sum by (check) (increase(cotgate_findings_total{label="failed"}[30m]))
          / sum by (check) (increase(cotgate_findings_total[30m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of {{ $labels.check }} checks fail, so drift may go unseen."
      - alert: CotgateUpstreamErrors
        expr: >
          sum by (gen_ai_request_model) (rate(gen_ai_client_operation_duration_seconds_count{error_type=~"upstream_.*"}[5m]))
          / sum by (gen_ai_request_model) (rate(gen_ai_client_operation_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of calls to {{ $labels.gen_ai_request_model }} end in an upstream's error."
      - alert: CotgateFaults
        expr: sum by (kind) (increase(cotgate_faults_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The gateway counted {{ $labels.kind }}. Its log has the cause."

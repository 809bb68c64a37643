# promtool test rules observability/rules.test.yaml
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'cotgate_drift_alert{model="m", signal="decorative"}', values: 0x20 1x40}
      - {series: 'cotgate_findings_total{check="faithfulness", label="decorative"}', values: 0+4x60}
      - {series: 'cotgate_findings_total{check="faithfulness", label="failed"}', values: 0x20 0+4x40}
      - {series: 'gen_ai_client_operation_duration_seconds_count{gen_ai_request_model="m"}', values: 0+60x60}
      - series: 'gen_ai_client_operation_duration_seconds_count{gen_ai_request_model="m", error_type="policy_violation"}'
        values: 0+30x60
      - series: 'gen_ai_client_operation_duration_seconds_count{gen_ai_request_model="m", error_type="upstream_cut"}'
        values: 0x20 0+30x40
      - {series: 'cotgate_faults_total{kind="records_lost"}', values: 0x45 3x15}
    alert_rule_test:
      - {eval_time: 19m, alertname: CotgateReasoningDrift}
      - {eval_time: 19m, alertname: CotgateChecksFailing}
      - {eval_time: 19m, alertname: CotgateUpstreamErrors}
      - {eval_time: 19m, alertname: CotgateFaults}
      - eval_time: 50m
        alertname: CotgateReasoningDrift
        exp_alerts:
          - exp_labels: {severity: warning, model: m, signal: decorative}
            exp_annotations: {summary: "m: the rate of decorative has risen. The console has the evidence."}
      - eval_time: 50m
        alertname: CotgateChecksFailing
        exp_alerts:
          - exp_labels: {severity: warning, check: faithfulness}
            exp_annotations: {summary: "Over a fifth of faithfulness checks fail, so drift may go unseen."}
      - eval_time: 50m
        alertname: CotgateUpstreamErrors
        exp_alerts:
          - exp_labels: {severity: critical, gen_ai_request_model: m}
            exp_annotations: {summary: "Over 5% of calls to m end in an upstream's error."}
      - eval_time: 50m
        alertname: CotgateFaults
        exp_alerts:
          - exp_labels: {severity: warning, kind: records_lost}
            exp_annotations: {summary: The gateway counted records_lost. Its log has the cause.}
  - name: A busy hour raises nothing
    interval: 1m
    input_series:
      - {series: 'cotgate_faults_total{instance="a", kind="overloaded"}', values: 0x24 50x35}
      - {series: 'cotgate_faults_total{instance="a", kind="store_errors"}', values: 0x60}
      - {series: 'cotgate_records_waiting{instance="a"}', values: 300x60}
      - {series: 'cotgate_checks_waiting{instance="a"}', values: 40x60}
      - {series: 'cotgate_checks_waiting{instance="b"}', values: 40x60}
      - {series: 'cotgate_findings_total{check="faithfulness", label="decorative"}', values: 0+4x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: CotgateFaults}
      - {eval_time: 30m, alertname: CotgateOverloaded}
      - {eval_time: 30m, alertname: CotgateRecordsWaiting}
      - {eval_time: 30m, alertname: CotgateChecksWaiting}
  - name: Overload, a store that is down for one gateway and slow for another, and no worker
    interval: 1m
    input_series:
      - {series: 'cotgate_faults_total{instance="a", kind="overloaded"}', values: 0+9x30}
      - {series: 'cotgate_faults_total{instance="a", kind="store_errors"}', values: 0+9x30}
      - {series: 'cotgate_faults_total{instance="a", kind="redis_errors"}', values: 0+9x30}
      - {series: 'cotgate_records_waiting{instance="a"}', values: 0+5x30}
      - {series: 'cotgate_records_waiting{instance="b"}', values: 0+900x30}
      - {series: 'cotgate_checks_waiting{instance="a"}', values: 20x30}
      - {series: 'cotgate_findings_total{check="faithfulness", label="skipped"}', values: 0+4x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: CotgateFaults
        exp_alerts:
          - exp_labels: {severity: warning, kind: redis_errors}
            exp_annotations: {summary: The gateway counted redis_errors. Its log has the cause.}
          - exp_labels: {severity: warning, kind: store_errors}
            exp_annotations: {summary: The gateway counted store_errors. Its log has the cause.}
      - eval_time: 30m
        alertname: CotgateOverloaded
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Requests keep getting 503 for limits.open_requests. Add gateways, or see why the upstream is slow."}
      - eval_time: 30m
        alertname: CotgateRecordsWaiting
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a can't write its records. They are lost if its buffer fills or it stops."}
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "b can't write its records. They are lost if its buffer fills or it stops."}
      - eval_time: 30m
        alertname: CotgateChecksWaiting
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "More checks wait than end in 15 minutes. Start or add workers, or sample less."}

# An OpenTelemetry Collector (the contrib build) that takes the gateway's traces and metrics.
# Traces go on to TRACES_ENDPOINT, and Prometheus scrapes the metrics at port 8889.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "127.0.0.1:4317"}
      http: {endpoint: "127.0.0.1:4318"}
processors:
  memory_limiter: {check_interval: 1s, limit_mib: 400}
  batch: {}
exporters:
  otlphttp: {endpoint: "${env:TRACES_ENDPOINT}"}
  prometheus: {endpoint: "127.0.0.1:8889"}
service:
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [otlphttp]}
    metrics: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [prometheus]}

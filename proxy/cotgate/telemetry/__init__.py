"""OpenTelemetry output."""

"""Spans through the OpenTelemetry SDK. None holds text from a request or a reply."""

import os
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from cotgate.checks.finding import Finding
from cotgate.errors import ConfigError
from cotgate.pipeline.exchange import Exchange
from cotgate.telemetry import names
from cotgate.telemetry.tracing import RequestHeaders, Span, Tracing
from cotgate.text.storable import storable

_propagator = TraceContextTextMapPropagator()
_TRACE_HEADERS = ("traceparent", "tracestate")


class OtelSpan(Span):
    def __init__(self, tracer: trace.Tracer, span: trace.Span) -> None:
        self._tracer = tracer
        self._span = span
        self._context = trace.set_span_in_context(span, Context())
        self.carrier: dict[str, str] = {}
        _propagator.inject(self.carrier, self._context)

    def propagate(self, headers: RequestHeaders) -> RequestHeaders:
        return [h for h in headers if h[0] not in _TRACE_HEADERS] + list(self.carrier.items())

    def child_call(self, model: str, purpose: str) -> Span:
        return _start_chat(self._tracer, self._context, model, {names.PURPOSE: purpose})

    def end_call(self, exchange: Exchange, error: str | None) -> None:
        if self._span.is_recording() and exchange.attempts:
            attempt, usage = exchange.attempt, exchange.usage
            reasons = [c.finish_reason for c in attempt.reply.choices if c.finish_reason]
            attributes = {
                names.UPSTREAM: attempt.upstream,
                names.RESPONSE_ID: storable(attempt.response_id),
                names.RESPONSE_MODEL: storable(attempt.response_model),
                names.FINISH_REASONS: [storable(reason) for reason in reasons] or None,
                names.INPUT_TOKENS: usage.input_tokens,
                names.OUTPUT_TOKENS: usage.output_tokens,
                names.REASONING_TOKENS: usage.reasoning_tokens or None,
                names.USAGE_ESTIMATED: usage.estimated or None,
            }
            self._span.set_attributes(_present(attributes))
        self._end(error)

    def end_check(self, name: str, finding: Finding, exchange: Exchange) -> None:
        error = finding.reason if finding.status == "failed" else None
        response_id = exchange.attempt.response_id if exchange.attempts else None
        attributes = {
            names.EVALUATION_NAME: name,
            names.EVALUATION_LABEL: finding.label,
            names.EVALUATION_SCORE: finding.score,
            names.RESPONSE_ID: storable(response_id),
            names.FINDING_STATUS: finding.status,
            names.FINDING_REASON: finding.reason,
            names.ERROR_TYPE: error,
        }
        self._span.add_event(names.EVALUATION_EVENT, _present(attributes))
        self._end(error)

    def _end(self, error: str | None) -> None:
        if error:
            self._span.set_attribute(names.ERROR_TYPE, error)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()


class OtelTracing(Tracing):
    def __init__(self, provider: TracerProvider) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("cotgate")

    @classmethod
    def exporting_to(cls, exporter: str) -> "OtelTracing":
        named = Resource.create({"service.name": "cotgate"})
        resource = named.merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for name in exporter.split(","):
            provider.add_span_processor(BatchSpanProcessor(_exporter(name.strip())))
        return cls(provider)

    def start_exchange(self, exchange: Exchange, headers: RequestHeaders) -> Span:
        parent = _propagator.extract({n: v for n, v in headers if n in _TRACE_HEADERS}, Context())
        attributes = {names.EXCHANGE_ID: exchange.id, names.POLICY: exchange.policy}
        span = _start_chat(self._tracer, parent, exchange.request.model, attributes)
        exchange.traceparent = span.carrier.get("traceparent")
        return span

    def start_check(self, name: str, exchange: Exchange) -> Span:
        parent = _propagator.extract({"traceparent": exchange.traceparent or ""}, Context())
        attributes = {names.EXCHANGE_ID: exchange.id}
        span = self._tracer.start_span(f"check {name}", parent, attributes=attributes)
        return OtelSpan(self._tracer, span)

    def shutdown(self) -> None:
        self._provider.shutdown()


def _start_chat(
    tracer: trace.Tracer, parent: Context, model: str, extra: dict[str, str]
) -> OtelSpan:
    model = storable(model) or ""
    # The conventions name the provider by the protocol that is spoken to it.
    attributes = {names.OPERATION: "chat", names.PROVIDER: "openai", names.REQUEST_MODEL: model}
    name = f"chat {model}".strip()
    return OtelSpan(
        tracer, tracer.start_span(name, parent, trace.SpanKind.CLIENT, attributes | extra)
    )


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _exporter(name: str) -> SpanExporter:
    if name == "console":
        return ConsoleSpanExporter()
    if name != "otlp":
        raise ConfigError(f'OTEL_TRACES_EXPORTER is "{name}"; use otlp, console or none.')
    variables = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    variable = next(filter(os.environ.get, variables), None)
    if variable and os.environ[variable] != "http/protobuf":
        raise ConfigError(f'{variable} is "{os.environ[variable]}"; only http/protobuf works.')
    from opentelemetry.exporter.otlp.proto.http import trace_exporter  # noqa: PLC0415

    return trace_exporter.OTLPSpanExporter()

"""What the gateway asks of tracing. These classes do nothing; `otel` has the ones that do."""

import os

from cotgate.checks.finding import Finding
from cotgate.pipeline.exchange import Exchange

RequestHeaders = list[tuple[str, str]]


class Span:
    def propagate(self, headers: RequestHeaders) -> RequestHeaders:
        """The headers for an upstream call made within this span."""
        return headers

    def child_call(self, model: str, purpose: str) -> "Span":
        return self

    def end_call(self, exchange: Exchange, error: str | None) -> None:
        pass

    def end_check(self, name: str, finding: Finding, exchange: Exchange) -> None:
        pass


class Tracing:
    _idle = Span()

    def start_exchange(self, exchange: Exchange, headers: RequestHeaders) -> Span:
        return self._idle

    def start_check(self, name: str, exchange: Exchange) -> Span:
        return self._idle

    def shutdown(self) -> None:
        pass


def tracing_from_environment() -> Tracing:
    """Unless the standard variables ask for traces, the SDK is not even imported."""
    endpoint = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{n}ENDPOINT") for n in ("", "TRACES_"))
    exporter = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return Tracing()
    from cotgate.telemetry.otel import OtelTracing  # noqa: PLC0415

    return OtelTracing.exporting_to(exporter)

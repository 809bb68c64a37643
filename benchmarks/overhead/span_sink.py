"""An OTLP/HTTP collector that only counts."""

import sys
from collections import Counter
from typing import Self

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.overhead.waiting import eventually

_EXPORT_SECONDS = 15


class SpanSink:
    """Use with `async with`."""

    async def __aenter__(self) -> Self:
        self._spans_by_trace: Counter[bytes] = Counter()
        application = web.Application(client_max_size=2**26)
        application.router.add_post("/v1/traces", self._receive)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1/traces"
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self._runner.cleanup()

    async def require_traces(self, answered: int) -> None:
        """One for each request, and none with fewer spans than another."""
        if not await eventually(lambda: self._whole_traces() == answered, _EXPORT_SECONDS):
            sys.exit(f"Spans were dropped: {self._whole_traces()} of {answered} traces came whole.")

    def _whole_traces(self) -> int:
        sizes = list(self._spans_by_trace.values())
        return sizes.count(max(sizes, default=0))

    async def _receive(self, request: web.Request) -> web.Response:
        for resource in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            for scope in resource.scope_spans:
                self._spans_by_trace.update(span.trace_id for span in scope.spans)
        return web.Response(content_type="application/x-protobuf")

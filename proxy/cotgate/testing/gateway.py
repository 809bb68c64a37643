"""The real gateway, on a loopback port, in the test's own event loop."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from cotgate.config.source import Source
from cotgate.policy.registry import Registry
from cotgate.protocols.sse import SseSplitter, event_data
from cotgate.runtime.gateway import Gateway
from cotgate.runtime.loaded_config import LoadedConfig
from cotgate.server.app import create_app
from cotgate.server.hosting import listen, server_config
from cotgate.store.database import open_store
from cotgate.telemetry.tracing import Tracing
from cotgate.testing.server import serving
from cotgate.text.jsontext import Json, dumps, loads, loads_object

_POLL_SECONDS = 0.02


@dataclass
class Answered:
    """A response as a client sees it, read to its end. `raw` is the body."""

    status: int
    headers: Mapping[str, str]
    raw: bytes

    @property
    def json(self) -> Any:
        """The body, parsed. For a stream, use `chunks`."""
        return loads(self.raw)

    @property
    def chunks(self) -> list[Json]:
        """The JSON events of a stream."""
        events = SseSplitter(len(self.raw)).feed(self.raw)
        return [data for event in events if (data := loads_object(event_data(event) or b""))]

    def joined(self, field: str = "content", choice: int = 0) -> str:
        """One field of one choice, whether the reply was streamed or plain."""
        streamed = "event-stream" in self.headers["content-type"]
        return "".join(
            (found.get("delta") or found.get("message") or {}).get(field) or ""
            for data in (self.chunks if streamed else [self.json])
            for found in data.get("choices", ())
            if found["index"] == choice
        )


@dataclass
class RunningGateway:
    """What `running_gateway` yields. `url` has no /v1, and `session` is an open HTTP client."""

    url: str
    session: aiohttp.ClientSession
    gateway: Gateway

    async def send(self, method: str, path: str, body: Any = None, **headers: str) -> Answered:
        """Send any request, and read the whole response. An error status does not raise.

        `body` is bytes, or anything to send as JSON. In header names, _ stands for -.
        """
        data = body if body is None or isinstance(body, bytes) else dumps(body)
        named = {"content-type": "application/json"}
        named |= {name.replace("_", "-"): value for name, value in headers.items()}
        async with self.session.request(method, self.url + path, data=data, headers=named) as got:
            return Answered(got.status, got.headers, await got.read())

    async def chat(self, text: str = "Hi", key: str | None = None, **fields: Any) -> Answered:
        """Send `text` as a user's message to the model "m", with `key` as the bearer token.

        `fields`, such as `stream=True`, join the request's body or replace what is in it.
        """
        body = {"model": "m", "messages": [{"role": "user", "content": text}]} | fields
        return await self.send("POST", "/v1/chat/completions", body, **_bearer(key))

    async def record(self, answered: Answered, key: str | None = None) -> Json:
        """The record of a reply, once none of its findings is pending."""
        path = f"/cotgate/exchanges/{answered.headers['x-cotgate-exchange-id']}"
        while True:
            record: Json = (await self.send("GET", path, **_bearer(key))).json
            if all(finding["status"] != "pending" for finding in record["findings"]):
                return record
            await asyncio.sleep(_POLL_SECONDS)


@contextlib.asynccontextmanager
async def running_gateway(
    upstream_url: str,
    policy: Iterable[Any] = (),
    *,
    plugins: Iterable[object] = (),
    tracing: Tracing | None = None,
    **config: Any,
) -> AsyncIterator[RunningGateway]:
    """Serve a real gateway on a loopback port, with a temporary store. Use `async with`.

    `upstream_url` is usually a `ScriptedUpstream`'s `url`. `policy` lists the default policy's
    entries as a config would. `plugins` are objects with hooks, which join the installed plugins.
    `tracing` receives the spans. Any other keyword is a top-level setting of the config.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cotgate.db")
        file.write_bytes(_empty_store())  # noqa: ASYNC240 - it is small
        tree = {
            "version": 1,
            "store": f"sqlite:///{file}",
            "upstreams": {"default": {"url": upstream_url}},
            "policies": {"default": list(policy)},
        }
        loaded = LoadedConfig.from_source(Registry(plugins), Source(tree | config))
        gateway = Gateway(loaded, tracing=tracing or Tracing())
        listener = listen("127.0.0.1", 0)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            serving(server_config(create_app(gateway)), listener),
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
        ):
            yield RunningGateway(url, session, gateway)


@functools.cache
def _empty_store() -> bytes:
    """Migrating a new store would take as long as all the rest of a start."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cotgate.db")
        open_store(f"sqlite:///{file}").dispose()
        return file.read_bytes()


def _bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}

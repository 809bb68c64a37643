"""HTTP to one model server."""

import asyncio
import os
import urllib.request

import aiohttp
import yarl

from cotgate.config.schema import UpstreamConfig
from cotgate.errors import GatewayError, Headers
from cotgate.upstreams.profiles import profile_for

TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade content-length".split()
)
CREDENTIAL_HEADERS = frozenset({"authorization", "x-api-key", "api-key"})
_NOT_RETURNED = HOP_BY_HOP | {b"content-encoding", b"date", b"alt-svc"}


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # llama-server and uvicorn drop an idle connection after 5 s; reusing it then would fail.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        cookie_jar=aiohttp.DummyCookieJar(),
        # A compressing proxy would hold a stream's chunks back.
        headers={"Accept-Encoding": "identity"},
    )


def returned_headers(response: aiohttp.ClientResponse) -> Headers:
    """The upstream's headers that the client should see."""
    return [
        (lower, value)
        for name, value in response.raw_headers
        if (lower := name.lower()) not in _NOT_RETURNED
    ]


class _Watchdog:
    """Fails a body that falls silent. aiohttp's own time-out sets a new timer for every chunk."""

    _LOOKS = 8

    def __init__(
        self, body: aiohttp.StreamReader, connection: aiohttp.connector.Connection, timeout: float
    ) -> None:
        self._body = body
        self._connection = connection
        self._interval = timeout / self._LOOKS
        self._bytes_seen = -1
        self._silent_looks = 0
        self._look()
        connection.add_callback(self._stop)

    def _stop(self) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        transport = self._connection.transport
        held_back_by_us = transport is not None and not transport.is_reading()
        moved = self._body.total_bytes != self._bytes_seen or held_back_by_us
        self._bytes_seen = self._body.total_bytes
        self._silent_looks = 0 if moved else self._silent_looks + 1
        if self._silent_looks == self._LOOKS:
            self._body.set_exception(TimeoutError())
        else:
            self._timer = asyncio.get_running_loop().call_later(self._interval, self._look)


class Upstream:
    def __init__(self, name: str, config: UpstreamConfig, session: aiohttp.ClientSession) -> None:
        self.name = name
        self.base = yarl.URL(config.url)
        self.profile = profile_for(config.profile, self.base.host)
        self.asks_for_usage = config.stream_usage
        self._session = session
        self._api_key = config.api_key
        self._timeout = aiohttp.ClientTimeout(sock_connect=config.connect_timeout)
        self._read_timeout = config.read_timeout
        self._chat_url = self.url_for("chat/completions", "")
        # aiohttp's trust_env would look this up again, in a thread, on every call.
        bypassed = urllib.request.proxy_bypass(self.base.host or "")
        self._proxy = None if bypassed else urllib.request.getproxies().get(self.base.scheme)

    def url_for(self, path: str, query: str) -> yarl.URL:
        """`path` and `query` are already percent-encoded."""
        query = "&".join(filter(None, [self.base.raw_query_string, query]))
        url = f"{self.base.with_query(None)}/{path}"
        return yarl.URL(f"{url}?{query}" if query else url, encoded=True)

    def chat_url(self, query: str) -> yarl.URL:
        return self.url_for("chat/completions", query) if query else self._chat_url

    async def send(
        self, method: str, url: yarl.URL, headers: list[tuple[str, str]], body: bytes
    ) -> aiohttp.ClientResponse:
        """The caller releases the response; if it is unread by then, the connection is closed."""
        if self._api_key:
            headers = [header for header in headers if header[0] not in CREDENTIAL_HEADERS]
            headers.append(("authorization", f"Bearer {self._api_key.get_secret_value()}"))
        try:
            async with asyncio.timeout(self._read_timeout):
                response = await self._session.request(
                    method,
                    url,
                    headers=headers,
                    data=body or None,
                    timeout=self._timeout,
                    proxy=self._proxy,
                    allow_redirects=False,
                )
        except TRANSPORT_ERRORS as error:
            raise self.failure(error) from error
        if response.connection:
            _Watchdog(response.content, response.connection, self._read_timeout)
        return response

    def failure(self, error: BaseException) -> GatewayError:
        """The client's error for a failure of the connection."""
        where = f'The upstream "{self.name}" at {self.base.host_port_subcomponent}'
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return GatewayError(504, "upstream_timeout", f"{where} did not accept a connection.")
        if isinstance(error, TimeoutError):
            silence = f"{self._read_timeout:g} s (read_timeout)"
            return GatewayError(504, "upstream_timeout", f"{where} sent nothing for {silence}.")
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = _cause(error.os_error)
            return GatewayError(502, "upstream_unreachable", f"{where} can't be reached: {cause}.")
        if isinstance(error, aiohttp.ClientResponseError):
            return GatewayError(502, "upstream_invalid_reply", f"{where} did not answer in HTTP.")
        return GatewayError(502, "upstream_cut", f"{where} closed the connection mid-reply.")


def _cause(error: BaseException) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return getattr(error, "strerror", None) or str(error)

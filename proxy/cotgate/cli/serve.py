"""`cotgate serve`."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
import uvicorn
import yarl
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from cotgate.api.app import create_app
from cotgate.api.connection import Connection
from cotgate.cli.validate import describe_policies
from cotgate.config.setup import Setup
from cotgate.errors import SetupError
from cotgate.gateway import Gateway
from cotgate.pipeline.registry import Registry
from cotgate.store.database import store_path
from cotgate.telemetry.logs import LogFormat, configure_logs
from cotgate.telemetry.metrics import SHARED_FOLDER_VARIABLE

_GRACE_SECONDS = 30
# At Python's 700, the collector keeps walking the objects of open requests, and frees none.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
# Longer than a client's own idle limit, so that it never reuses a connection we are closing.
_KEEP_ALIVE_SECONDS = 75


def serve(
    context: typer.Context,
    upstream: Annotated[str | None, typer.Option(help="The model server's base URL.")] = None,
    config: Annotated[Path | None, typer.Option(help="A config file.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8400,
    workers: Annotated[int, typer.Option(min=1, help="The number of processes.")] = 1,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="COTGATE_LOG_FORMAT", help="For stderr.")
    ] = LogFormat.TEXT,
) -> None:
    """Run the gateway."""
    _ignore_hangup_until_serving(config)
    configure_logs(log_format)
    setup = Setup.load(context.obj, config, upstream, workers)
    listener = listen(host, port)
    gateway = Gateway(setup, host)
    _announce(setup, yarl.URL.build(scheme="http", host=host, port=listener.getsockname()[1]))
    if workers == 1:
        server = uvicorn.Server(server_config(_app_for(gateway)))
        server.run([listener])
    else:
        gateway.engine.dispose()
        with tempfile.TemporaryDirectory(prefix="cotgate-") as scratch:
            os.environ[SHARED_FOLDER_VARIABLE] = scratch
            worker = _Worker(config, upstream, host, workers, Path(scratch, "limits"), log_format)
            _Supervisor(server_config(worker, workers=workers), sockets=[listener]).run()


class _Supervisor(Multiprocess):
    def handle_hup(self) -> None:
        """uvicorn would restart the workers, and so cut long streams."""
        for process in self.processes:
            if process.pid:
                os.kill(process.pid, signal.SIGHUP)


def _ignore_hangup_until_serving(config: Path | None) -> None:
    if config and hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0].lower()
        hint = "Choose another --port or --host."
        raise SetupError(f"Cannot listen on {host}:{port}: {cause}. {hint}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_config(app: "ASGIApp | _Worker", workers: int = 1) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=workers > 1,
        workers=workers,
        interface="asgi3",
        http=Connection,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )


@dataclass
class _Worker:
    """Builds a gateway of its own in each worker process."""

    config: Path | None
    upstream: str | None
    host: str
    workers: int
    ledger_file: Path
    log_format: LogFormat

    def __call__(self) -> ASGIApp:
        _ignore_hangup_until_serving(self.config)
        configure_logs(self.log_format)
        setup = Setup.load(Registry(), self.config, self.upstream, self.workers)
        return _app_for(Gateway(setup, self.host, ledger_file=self.ledger_file))


def _app_for(gateway: Gateway) -> ASGIApp:
    app = create_app(gateway)
    gc.freeze()  # What start-up made stays for good, so the collector need not walk it again.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    return app


def _announce(setup: Setup, address: yarl.URL) -> None:
    config = setup.config
    lines = [f"cotgate is listening. Set your client's base_url to {address}/v1"]
    lines += [
        f"Upstream {name}: {upstream.litellm or yarl.URL(upstream.url or '').with_query(None)}"
        for name, upstream in config.upstreams.items()
    ]
    whose = {"none": "no text", "checked": "the text of checked exchanges", "all": "all text"}
    kept = f"{whose[config.record]}, for {config.retention_days:g} days"
    lines.append(f"Recording to {store_path(config.store)}, with {kept}")
    lines += [f"The console is at {address}/console", *describe_policies(setup)]
    log = logging.getLogger("cotgate")
    if log.isEnabledFor(logging.INFO):
        log.info("%s", "\n".join(lines))
    else:
        print("\n".join(lines), file=sys.stderr, flush=True)

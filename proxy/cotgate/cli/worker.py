"""`cotgate worker`."""

from pathlib import Path
from typing import Annotated

import typer
import yarl

from cotgate.errors import ConfigError
from cotgate.runtime.gateway import Gateway
from cotgate.runtime.loaded_config import LoadedConfig
from cotgate.server import hosting
from cotgate.server.app import create_worker_app
from cotgate.store.database import database_at
from cotgate.telemetry.logs import LogFormat, configure_logs


def worker(
    context: typer.Context,
    config: Annotated[Path, typer.Option(help="The gateways' config file.")],
    host: hosting.HostOption = "127.0.0.1",
    port: hosting.PortOption = 8401,
    grace: Annotated[int, typer.Option(min=0, help="Seconds for open checks at the end.")] = 5,
    log_format: hosting.LogOption = LogFormat.TEXT,
) -> None:
    """Run the background checks that gateways queue in PostgreSQL."""
    hosting.ignore_hangup_until_serving(config)
    configure_logs(log_format)
    loaded = LoadedConfig.load(context.obj, config)
    checks = loaded.config.checks
    if checks.run != "workers":
        raise ConfigError(
            f"Gateways run their own checks. Set `checks: {{run: workers}}` in {config}."
        )
    listener = hosting.listen(host, port)
    gateway = Gateway(loaded, worker_grace=grace)
    address = yarl.URL.build(scheme="http", host=host, port=listener.getsockname()[1])
    taking = (
        f"{checks.concurrency} checks at once from each queue in {database_at(loaded.config.store)}"
    )
    hosting.announce([f"cotgate is taking {taking}", f"Its metrics are at {address}/metrics"])
    hosting.run(create_worker_app(gateway), listener, grace)

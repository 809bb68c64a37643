"""Real PostgreSQL and Redis servers on loopback, for the tests and the benchmarks."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any, Self

import psycopg
import redis

from cotgate_plugins.demo.processes import claim_port
from scripts.programs import find

_NOBODY = 65534
_START_SECONDS = 60


class Service:
    """Runs within its context. `kill` and `start` restart it on the same port and folder."""

    stop_signal = signal.SIGTERM
    user: dict[str, Any] = {}

    def __enter__(self) -> Self:
        self.port, self.folder = claim_port(0), Path(tempfile.mkdtemp(prefix="cotgate-"))
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    def prepare(self) -> None:
        pass

    def command(self) -> list[str]:
        raise NotImplementedError

    def ping(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                self.command(), stdout=output, stderr=output, cwd=self.folder, **self.user
            )
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psycopg.OperationalError, redis.ConnectionError):
                return self.ping()
            time.sleep(0.05)
        raise RuntimeError(f"{type(self).__name__} did not start: {log.read_text()}")

    def kill(self) -> None:
        """With no orderly shutdown, as in a crash."""
        self.process.send_signal(self.stop_signal)
        self.process.wait()


class Postgres(Service):
    stop_signal = signal.SIGQUIT  # After SIGKILL its children would live on, and block a restart.
    # It refuses to run as root.
    user = {"user": _NOBODY, "group": _NOBODY} if os.geteuid() == 0 else {}

    def prepare(self) -> None:
        if self.user:
            os.chown(self.folder, _NOBODY, _NOBODY)
        options = ["--username=cotgate", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        subprocess.run(
            [_program("initdb"), *options, "--locale=C", "data"],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=True,
            **self.user,
        )

    def command(self) -> list[str]:
        server = Path(_program("initdb")).resolve().with_name("postgres")
        return [str(server), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def ping(self) -> None:
        psycopg.connect(self._url("postgres")).close()

    def new_database(self) -> str:
        """Its URL. It sorts text as English does, like most databases and unlike SQLite."""
        name = f"store_{uuid.uuid4().hex}"
        english = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {english}")
        return self._url(name)

    def _url(self, database: str) -> str:
        return f"postgresql://cotgate@127.0.0.1:{self.port}/{database}"


class Redis(Service):
    """It saves nothing, so a restart empties it."""

    stop_signal = signal.SIGKILL

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"

    def command(self) -> list[str]:
        where = ["--bind", "127.0.0.1", "--port", str(self.port)]
        return [_program("redis-server"), *where, "--save", ""]

    def ping(self) -> None:
        with redis.Redis.from_url(self.url) as client:
            client.ping()


def _program(name: str) -> str:
    if found := find(name):
        return found
    raise SystemExit(f"{name} is not installed. `python3 scripts/test --all` installs it.")

"""A gateway, a worker or an upstream in a process of its own."""

import asyncio
import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.overhead.load import START_SECONDS, is_listening
from benchmarks.overhead.processes import launch, log_tail, stop
from benchmarks.overhead.waiting import eventually


@dataclass
class Node:
    """`kill` and `start` restart it on the same port. One with a `ready_path` is asked there."""

    name: str
    command: list[str]
    port: int
    log: Path
    cores: set[int] | None = None
    ready_path: str | None = "/readyz"

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    async def start(self) -> None:
        self.process = launch(self.command, self.cores, self.log)
        if not await eventually(self._is_ready, START_SECONDS):
            sys.exit(f"{self.name} did not start:\n{log_tail(self.log)}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    async def stop(self) -> None:
        if hasattr(self, "process"):
            await asyncio.to_thread(stop, self.process)

    async def health(self) -> dict[str, Any]:
        async with aiohttp.request("GET", f"{self.url}/healthz") as reply:
            return await reply.json()

    async def _is_ready(self) -> bool:
        if self.process.poll() is not None:
            sys.exit(f"{self.name} stopped:\n{log_tail(self.log)}")
        if self.ready_path is None:
            return is_listening(self.port)
        with contextlib.suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("GET", self.url + self.ready_path) as reply:
                return reply.ok
        return False

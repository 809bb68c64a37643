"""Noticing that the config should be read again: on SIGHUP, or when its file changes."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncGenerator
from pathlib import Path

from cotgate.background import within

POLL_SECONDS = 0.5


async def changes(file: Path, loaded: bytes | None) -> AsyncGenerator[None, None]:
    """Content is compared, since a mounted file changes by a swap of links."""
    asked, loop = asyncio.Event(), asyncio.get_running_loop()
    # Only the main thread may handle signals.
    with contextlib.suppress(RuntimeError, ValueError):
        loop.add_signal_handler(signal.SIGHUP, asked.set)
    previous = loaded
    while True:
        with contextlib.suppress(TimeoutError):
            await within(POLL_SECONDS, asked.wait())
        current = await asyncio.to_thread(content_of, file)
        # Half a file may be valid and lack its keys, so a change must stand for two polls.
        if asked.is_set() or loaded != current == previous:
            asked.clear()
            loaded = current
            yield
        previous = current


def content_of(file: Path) -> bytes | None:
    try:
        # A pipe would give its content only once.
        return file.read_bytes() if file.is_file() else None
    except OSError:
        return None

"""The `cotgate` command, in this process or as a real one."""

import asyncio
import contextlib
import io
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from cotgate.cli import main
from tests.programs import require_outside

ROOT = Path(__file__).parent.parent
COTGATE = [sys.executable, "-m", "cotgate"]


def cotgate(*arguments, cwd=None, **env):
    """Runs it in this process, one at a time. From a thread, it can call the test's servers."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _run_here(arguments, cwd, env)
    with ThreadPoolExecutor(1) as thread:  # A command may start a loop of its own.
        return thread.submit(_run_here, arguments, cwd, env).result()


def _run_here(arguments, cwd, env):
    command = ["cotgate", *map(str, arguments)]
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    err.reconfigure(errors="backslashreplace")
    with (
        mock.patch.dict(os.environ, {"COLUMNS": "160"} | env),
        mock.patch.multiple(sys, argv=command, stdout=out, stderr=err),
        mock.patch.object(logging.root, "handlers", [_own_log(err)]),
        contextlib.chdir(cwd or "."),
        _keeping_signal_handlers(),
    ):
        try:
            code = main()
        except SystemExit as stop:
            code = stop.code
    printed = (stream.buffer.getvalue().decode() for stream in (out, err))
    return subprocess.CompletedProcess(command, code or 0, *printed)


def _own_log(stream):
    """While the command has a thread of its own, the main one runs the test's servers."""
    own, main_thread = threading.get_ident(), threading.main_thread().ident
    handler = logging.StreamHandler(stream)
    handler.addFilter(lambda record: record.thread == own or record.thread != main_thread)
    return handler


@contextlib.contextmanager
def _keeping_signal_handlers():
    before = {number: signal.getsignal(number) for number in (signal.SIGHUP, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)


def cotgate_process(*arguments, cwd=None, **env):
    """For what only a new interpreter shows."""
    require_outside("a new interpreter")
    command, environment = [*COTGATE, *map(str, arguments)], os.environ | env
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=100, check=False
    )


@contextlib.contextmanager
def serving(*arguments, cwd, command=COTGATE, verb="serve", **env):
    """Yields the process, with its `url` and the path of its `log`, once it answers."""
    require_outside("a real gateway process")
    log = Path(cwd) / f"serve-{time.monotonic_ns()}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, verb, "--port=0", *map(str, arguments)],
            cwd=cwd,
            env=os.environ | env,
            stderr=output,
        )
    try:
        while not (found := re.search(r"(http://\S+?)/(v1|metrics)(\n|\\n)", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        process.url, process.log = found[1], log
        urllib.request.urlopen(f"{process.url}/readyz", timeout=30).close()
        yield process
    finally:
        process.terminate()
        process.wait()

"""The `cotgate` command as a real process."""

import contextlib
import os
import re
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parent.parent
COTGATE = [sys.executable, "-m", "cotgate"]


def cotgate(*arguments, cwd=None, **env):
    command = [*COTGATE, *map(str, arguments)]
    environment = os.environ | {"COLUMNS": "160"} | env
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=100, check=False
    )


@contextlib.contextmanager
def serving(*arguments, cwd, command=COTGATE, verb="serve", **env):
    """Yields the process, with its `url` and the path of its `log`, once it answers."""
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

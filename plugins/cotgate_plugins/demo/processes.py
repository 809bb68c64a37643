"""Starting the model server and the gateway, and stopping them again."""

import contextlib
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cotgate.errors import SetupError, require_extra

HOST = "127.0.0.1"
_STOP_SECONDS = 10
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def require_running(self) -> None:
        if self.process.poll() is not None:
            lines = self.log.read_text(errors="replace").strip().splitlines() or ["no output"]
            last = lines[-1].removeprefix("cotgate: ")
            raise SetupError(f"{self.name} stopped: {last}\nIts log is {self.log}.")

    def wait_until_ready(self, url: str) -> None:
        while True:
            self.require_running()
            try:
                _direct.open(url, timeout=5).close()
            except OSError:
                time.sleep(0.3)
            else:
                return


@contextlib.contextmanager
def started(name: str, command: Sequence[str], log: Path) -> Iterator[Server]:
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield Server(name, process, log)
    finally:
        process.terminate()
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def claim_port(port: int) -> int:
    """`port` if it is free; with 0, any free port."""
    try:
        with socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        raise SetupError(f"Port {port} is in use or not allowed. Choose another --port.") from None


def model_command(engine: str, model: str, port: int) -> list[str]:
    address = ["--host", HOST, "--port", str(port)]
    if engine == "vllm":
        vllm = shutil.which("vllm", path=Path(sys.executable).parent) or shutil.which("vllm")
        if vllm is None:
            raise SetupError(
                "vllm is not on the PATH. Install the vllm extra, or leave out --engine."
            )
        return [vllm, "serve", model, *address, "--max-model-len", "2048"]
    require_extra("demo", "The demo's model", "transformers", "torch", "fastapi")
    # Most CPUs are many times slower in the model's own bfloat16.
    serve = ["serve", model, *address, "--dtype", "float32", "--model-timeout", "-1"]
    return [sys.executable, "-m", "transformers.cli.transformers", *serve]

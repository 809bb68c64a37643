"""Running a server on given cores, and what its whole process tree uses (Linux)."""

import contextlib
import ctypes
import ipaddress
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

_STOP_SECONDS = 40
_libc = ctypes.CDLL(None)


def reserve_core() -> int:
    """A core for what is measured. This process, and all else it starts, keep to the others."""
    core, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or {core})
    return core


def launch(command: list[str], cores: set[int] | None, log: Path | None) -> psutil.Popen:
    # Inherited, since setting it afterwards would miss the threads that had already begun.
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or own)
    try:
        with (log or Path(os.devnull)).open("ab") as output:
            return psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    finally:
        os.sched_setaffinity(0, own)


def stop(process: psutil.Popen) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        members = tree(process)
        process.terminate()
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(_STOP_SECONDS)
        for member in filter(psutil.Process.is_running, members):
            member.kill()
        process.wait()


@contextlib.contextmanager
def running(
    command: list[str], cores: set[int] | None = None, log: Path | None = None
) -> Iterator[psutil.Popen]:
    process = launch(command, cores, log)
    try:
        yield process
    finally:
        stop(process)


def log_tail(log: Path) -> str:
    return log.read_text(errors="replace")[-2000:]


def tree(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def cpu_seconds(process: psutil.Process) -> float:
    """Of every thread and descendant, those that have ended included."""
    total = 0.0
    for member in tree(process):
        # /proc counts in steps of 10 ms, too coarse for one request. This clock does not.
        clock = ctypes.c_int()
        with contextlib.suppress(psutil.NoSuchProcess, OSError):
            if _libc.clock_getcpuclockid(member.pid, ctypes.byref(clock)) == 0:
                times = member.cpu_times()
                total += time.clock_gettime(clock.value)
                total += times.children_user + times.children_system
    return total


class CpuMeter:
    """The CPU time that each of some process trees has used since this was made."""

    def __init__(self, processes: dict[str, psutil.Process]) -> None:
        self._processes = processes
        self._before = {name: cpu_seconds(process) for name, process in processes.items()}

    def microseconds_each(self, count: float) -> dict[str, float]:
        return {
            name: (cpu_seconds(process) - self._before[name]) * 1e6 / count
            for name, process in self._processes.items()
        }


def resident_mib(process: psutil.Process) -> float:
    return sum(member.memory_info().rss for member in tree(process)) / 2**20


def allocated_mib(process: psutil.Process) -> float:
    """Without the pages of files, which the system may drop, and so hide a leak."""
    sizes = (member.memory_info() for member in tree(process))
    return sum(size.rss - size.shared for size in sizes) / 2**20


def peak_mib(process: psutil.Process) -> float:
    """The most that this one process has ever had resident."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def require_loopback(process: psutil.Process) -> None:
    for member in tree(process):
        try:
            connections = member.net_connections("inet")
        except psutil.NoSuchProcess:
            continue  # Ollama starts short-lived children, to look for a GPU.
        for connection in connections:
            address = ipaddress.ip_address((connection.raddr or connection.laddr).ip)
            if not (getattr(address, "ipv4_mapped", None) or address).is_loopback:
                sys.exit(f"{member.name()} has a socket beyond loopback: {connection}")

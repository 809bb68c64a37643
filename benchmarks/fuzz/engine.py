"""One target under atheris, in a process of its own, since libFuzzer ends by exiting."""

import hashlib
import sys
import traceback
from pathlib import Path

import atheris


def main(name: str, folder: str, *options: str) -> None:
    with atheris.instrument_imports(include=["cotgate", "cotgate_plugins"]):
        from benchmarks.fuzz.targets import TARGETS, config  # noqa: PLC0415

        config(b"")  # Imports the plugins while they can still be instrumented.
    shortest: dict[str, int] = {}

    def run(data: bytes) -> None:
        """Goes on after a failure, and keeps the shortest input for each place that fails."""
        try:
            TARGETS[name](data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = hashlib.sha256(f"{frame.filename}{frame.lineno}".encode()).hexdigest()[:8]
            if len(data) < shortest.get(place, sys.maxsize):
                shortest[place] = len(data)
                Path(folder, f"failed-{place}").write_bytes(data)

    atheris.Setup([name, *options], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Fuzz the parsers with atheris, and exit with 1 if an input breaks one."""

import argparse
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.fuzz.seeds import ROOT, seeds, words
from benchmarks.fuzz.targets import TARGETS

_HANG_SECONDS = 20
_MOST_BYTES = {"config": 1500, "config_values": 17}


def fuzz(name: str, folder: Path, seconds: int) -> bool:
    """The corpus stays in `folder`, so that a later run goes on from it."""
    corpus, dictionary, log = folder / "corpus", folder / "words", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("failed-*"):
        old.rename(corpus / old.name)
    for number, seed in enumerate(seeds(name)):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words(name))
    dictionary.write_text("".join(f'"{word}"\n' for word in escaped))
    options = {
        "dict": dictionary,
        "max_total_time": seconds,
        "max_len": _MOST_BYTES.get(name, 400),
        "timeout": _HANG_SECONDS,
        "artifact_prefix": folder / "failed-",
        "print_final_stats": 1,
    }
    command = [sys.executable, "-m", "benchmarks.fuzz.engine", name, folder, corpus]
    command += [f"-{option}={value}" for option, value in options.items()]
    with log.open("w") as output:
        code = subprocess.call(command, cwd=ROOT, stdout=output, stderr=output)
    runs = re.search(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    failures = sorted(folder.glob("failed-*"))
    print(f"{name}: {int(runs[1]) if runs else 0:,} executions, {len(failures)} failures")
    for failure in failures:
        print(f"  python -m benchmarks.fuzz {name} --replay {failure}")
    if code:
        print(f"  The fuzzer exited with {code}. See {log}")
    return not (code or failures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=int, default=90, help="for each target")
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/cache/fuzz")
    parser.add_argument("--replay", type=Path, help="run this one input, without atheris")
    given = parser.parse_args()
    if unknown := set(given.targets) - set(TARGETS):
        parser.error(f"unknown target: {', '.join(sorted(unknown))}")
    names = given.targets or list(TARGETS)
    if given.replay:
        for name in names:
            TARGETS[name](given.replay.read_bytes())
    elif importlib.util.find_spec("atheris") is None:
        parser.error("this needs atheris: pip install atheris")
    elif False in [fuzz(name, given.out.resolve() / name, given.seconds) for name in names]:
        sys.exit(1)


if __name__ == "__main__":
    main()

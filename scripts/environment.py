"""The checkout's virtual environment, made on demand with nothing but Python and pip."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
LOCK = ROOT / "requirements.lock"


def run(*command: str | Path) -> None:
    """Run a command, and exit with its code if it fails."""
    try:
        code = subprocess.call(command)
    except KeyboardInterrupt:
        code = 130
    if code:
        sys.exit(code)


def prepare(*extras: str) -> Path:
    """Install cotgate with `extras` at the locked versions; return the folder of its programs."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before anything checks the version
        sys.exit(f"cotgate needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    programs = VENV / ("Scripts" if os.name == "nt" else "bin")
    if not any(programs.glob("pip*")):
        try:
            venv.create(VENV, with_pip=True)
        except subprocess.CalledProcessError:
            sys.exit(
                "Python could not make a virtual environment. On Debian, install python3-venv."
            )
    digest = hashlib.sha256(LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamps = [VENV / f"installed-{extra}-{digest[:12]}" for extra in extras]
    if not all(stamp.exists() for stamp in stamps):
        print(f"Installing cotgate[{','.join(extras)}] into {VENV}", flush=True)
        # As constraints, the lock pins versions without forcing CUDA packages on a CPU torch.
        pip = [programs / "python", "-m", "pip", "install", "--quiet"]
        run(*pip, "--constraint", LOCK, "--editable", f"{ROOT}[{','.join(extras)}]")
        for stamp in stamps:
            stamp.touch()
    return programs

"""The `--out` folder: whose it is, and what a run has finished."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from cotgate.commands import replacing
from cotgate.errors import ConfigError, SetupError
from cotgate.text import Json
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.settings import TrainSettings
from cotgate_plugins.train.terminal import log, stop_after_phase

_JOURNAL, _LOCK, _FORMAT = "run.json", "run.lock", "cotgate train 1"
_FOLDERS = ("checkpoints", "model", "sft", "baseline")
_FILES = ("report.json", "cotgate.yaml")


class Folder:
    def __init__(self, path: Path, journal: Json) -> None:
        self.path = path
        self.model = path / "model"
        self._journal = journal

    def once(self, phase: str, work: Callable[[], Any]) -> Any:
        """What `work` gives, as JSON. A phase that an earlier run finished is not done again."""
        done = self._journal["done"]
        if phase not in done:
            done[phase] = json.loads(json.dumps(work()))
            self.save()
        shutil.rmtree(self.checkpoints(phase), ignore_errors=True)
        if stop_after_phase.is_set():
            stop_after_phase.clear()
            raise KeyboardInterrupt
        return done[phase]

    def checkpoints(self, phase: str) -> Path:
        return self.path / "checkpoints" / phase

    def save(self) -> None:
        self.write(_JOURNAL, json.dumps(self._journal, indent=1))

    def write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as file:
            file.write(text.encode())


@contextlib.contextmanager
def opened(job: Job, settings: TrainSettings, rows: object) -> Iterator[Folder]:
    """`rows` is what was read from the files, so saving them another way changes nothing."""
    digest = hashlib.sha256(ascii(rows).encode()).hexdigest()
    run = {"recipe": job.recipe, "--base": job.base, "the data": digest}
    # A run that ran out of memory goes on with a smaller one, to the same result.
    run |= settings.model_dump(exclude={"micro_batch"})
    with contextlib.ExitStack() as stack:
        try:
            _require_ours(job.out)
            job.out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(job.out / _LOCK, timeout=0))
            journal = _journal(job.out)
            if journal and job.restart:
                _discard(job)
            elif journal:
                for phase in _spoilt_phases(job.out, journal, run, settings):
                    shutil.rmtree(Folder(job.out, journal).checkpoints(phase), ignore_errors=True)
                log(f"Resuming the run in {job.out}.")
        except filelock.Timeout:
            raise SetupError(f"Another run is using {job.out}.") from None
        except OSError as error:
            raise SetupError(f"Cannot use {job.out}: {error.strerror}.") from None
        done = journal["done"] if journal and not job.restart else {}
        folder = Folder(job.out, {"format": _FORMAT, "run": run, "done": done})
        folder.save()
        yield folder


def _journal(path: Path) -> Json | None:
    try:
        found = json.loads((path / _JOURNAL).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return found if isinstance(found, dict) and found.get("format") == _FORMAT else None


def _require_ours(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise ConfigError(f"{path} is a file. Give a folder as --out.")
    if path.exists() and not _journal(path) and any(f.name != _LOCK for f in path.iterdir()):
        raise ConfigError(f"{path} has other files in it. Give a new or empty folder as --out.")


def _spoilt_phases(path: Path, journal: Json, now: Json, settings: TrainSettings) -> set[str]:
    """Those that must start again. A change that would undo a finished one is refused."""
    earlier = journal["run"]
    changed = [name for name in now if earlier.get(name) != now[name]]
    phases = {settings.phase_spoilt_by(name, earlier.get(name)) for name in changed}
    if phases & {None, *journal["done"]}:
        what = "recipe" if "recipe" in changed else ", ".join(changed)
        advice = "Give another --out, or --restart to discard it."
        raise ConfigError(f"The run in {path} differs in: {what}. {advice}")
    return set(filter(None, phases))


def _discard(job: Job) -> None:
    for name in _FOLDERS:
        for needed in filter(None, (Path(job.base), job.data, job.test)):
            if needed.resolve().is_relative_to(job.out / name):
                raise ConfigError(f"--restart would delete {needed}. Give another --out.")
    for name in _FOLDERS:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(job.out / name)
    for name in _FILES:
        (job.out / name).unlink(missing_ok=True)

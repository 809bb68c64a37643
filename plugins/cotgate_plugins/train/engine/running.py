"""Running any Trainer: its common arguments, progress, checkpoints and Ctrl-C."""

import contextlib
import datetime
import math
import shutil
import signal
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from cotgate.errors import SetupError
from cotgate.text import Json
from cotgate_plugins.train.engine import loading
from cotgate_plugins.train.terminal import log, stop_after_phase

_SAY_EVERY_SECONDS = 15
_SAVE_EVERY_SECONDS = 300
_WARM_UP_SHARE = 0.05
_SHOWN = ("loss", "reward")
_WHOLE = "whole"


def arguments(base: str, checkpoints: Path, seed: int) -> Json:
    return {
        "output_dir": str(checkpoints),
        "seed": seed,
        "warmup_steps": _WARM_UP_SHARE,
        "use_cpu": not loading.has_gpu(),
        "bf16": loading.uses_bfloat16(base),
        "dataloader_pin_memory": torch.cuda.is_available(),
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def run(phase: str, trainer: Any) -> list[Json]:
    """Trains from the last whole checkpoint, and gives each step's log."""
    progress = _Progress(phase)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(progress)
    last = _last_checkpoint(Path(trainer.args.output_dir))
    try:
        with progress.catching_signals():
            trainer.train(resume_from_checkpoint=str(last) if last else None)
    except torch.OutOfMemoryError:
        advice = 'Lower "micro_batch" or "max_length", or take a smaller --base.'
        raise SetupError(f"{phase} ran out of memory. {advice}") from None
    if progress.stopping and trainer.state.global_step < trainer.state.max_steps:
        raise KeyboardInterrupt
    if progress.stopping:
        stop_after_phase.set()
    return [entry for entry in trainer.state.log_history if "loss" in entry]


def _last_checkpoint(folder: Path) -> Path | None:
    """A run that was killed may have left half of one."""
    whole = (mark.parent for mark in folder.glob(f"checkpoint-*/{_WHOLE}"))
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


class _Progress(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, phase: str) -> None:
        self.stopping = False
        self._phase = phase
        self._began = self._saved = time.monotonic()
        self._said = -math.inf
        self._first_step = 0
        self._unsaid: list[Json] = []

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        def stop(*_signal: object) -> None:
            if self.stopping:
                raise KeyboardInterrupt
            self.stopping = True
            log("Saving after this step. Ctrl-C again stops at once.")

        before = {each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        self._first_step = state.global_step
        steps = f"{state.global_step:,} of {state.max_steps:,}"
        log(f"{self._phase}: from step {steps}, on {args.device}")

    def on_step_end(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        control.should_training_stop |= self.stopping
        control.should_save = self.stopping or time.monotonic() - self._saved > _SAVE_EVERY_SECONDS

    def on_save(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        older = _last_checkpoint(Path(args.output_dir))
        newest = Path(args.output_dir, f"checkpoint-{state.global_step}")
        (newest / _WHOLE).touch()
        if older and older != newest:
            shutil.rmtree(older)
        self._saved = time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        logs, step, now = others["logs"], state.global_step, time.monotonic()
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"]):
            raise SetupError(f"{self._phase} diverged at step {step}. Lower its learning rate.")
        self._unsaid.append(logs)
        if now - self._said >= _SAY_EVERY_SECONDS or step == state.max_steps:
            name = next(name for name in reversed(_SHOWN) if name in logs)
            mean = statistics.fmean(each[name] for each in self._unsaid)
            pace = (now - self._began) / (step - self._first_step)
            left = datetime.timedelta(seconds=round(pace * (state.max_steps - step)))
            steps = f"{step:,} of {state.max_steps:,}"
            log(f"{self._phase}: step {steps}, {name} {mean:.3f}, {left} left")
            self._said, self._unsaid = now, []

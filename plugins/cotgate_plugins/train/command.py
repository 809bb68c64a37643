"""`cotgate train`."""

import importlib
import os
import signal
from pathlib import Path
from typing import Annotated, Literal

import typer

from cotgate.commands import assignments
from cotgate.errors import ConfigError, GatewayError, require_extra
from cotgate.plugin import parse_request
from cotgate_plugins.train import settings as known
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.terminal import log

Names = list[str] | None
Recipe = Literal["interleave", "student", "reprompter", "augment"]
_SETTINGS: dict[Recipe, type[known.TrainSettings]] = {
    "interleave": known.InterleaveSettings,
    "student": known.StudentSettings,
    "reprompter": known.LanguageSettings,
    "augment": known.AugmentSettings,
}
_EXTRA = ("torch", "transformers", "datasets", "peft", "trl")
_INTERRUPTED = 130


def train(
    recipe: Annotated[Recipe, typer.Argument(help="What to train.")],
    data: Annotated[Path, typer.Option(help="The file that the recipe's export wrote.")],
    base: Annotated[str, typer.Option(help="A name on Hugging Face, or a folder.")],
    out: Annotated[Path, typer.Option(help="The folder for the model and its report.")],
    settings: Annotated[Names, typer.Option("--set", help="SETTING=VALUE.")] = None,
    test: Annotated[Path | None, typer.Option(help="augment: people's rewrites.")] = None,
    column: Annotated[Names, typer.Option(help="augment: FIELD=COLUMN.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The files' encoding, if not UTF-8.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Discard the run in --out.")] = False,
) -> None:
    """Train a model on exported data. The same command resumes a run that was stopped."""
    require_extra("train", "Training", *_EXTRA)
    if recipe != "augment" and (test or column):
        raise ConfigError("--test and --column are only for augment.")
    try:
        chosen = parse_request(_SETTINGS[recipe], assignments("--set", settings or ()), "--set: ")
    except GatewayError as error:
        raise ConfigError(error.message) from None
    # Given several GPUs, the Trainer would multiply the batch size by their number.
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    # TRL would report each run to Hugging Face.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    base = str(Path(base).resolve()) if Path(base).is_dir() else base
    job = Job(recipe, data, base, out.resolve(), test, tuple(column or ()), encoding, restart)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        importlib.import_module(f"cotgate_plugins.train.recipes.{recipe}").run(job, chosen)
    except KeyboardInterrupt:
        log("Stopped. Run the same command, without --restart, to go on.")
        raise typer.Exit(_INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, before)

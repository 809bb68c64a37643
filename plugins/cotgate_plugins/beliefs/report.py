"""`cotgate beliefs report`."""

import json
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from cotgate import html_report, read_outcomes
from cotgate.commands import (
    ConfigOption,
    DaysOption,
    StoreOption,
    plain_console,
    printable,
    replacing,
)
from cotgate.errors import SetupError
from cotgate.text import Json
from cotgate_plugins.beliefs import scoring
from cotgate_plugins.beliefs.settings import NAME

_MEASURES = {"brier": "Brier", "log_loss": "Log loss", "map_accuracy": "MAP accuracy"}
_CAUSES = {
    "right": "Right belief, and the action follows it",
    "wrong_belief": "Wrong belief, and the action follows it",
    "wrong_action": "Right belief, but another action",
    "both_wrong": "Wrong belief, and another action",
}


def report(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(help="Write an HTML page, with plots.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: ConfigOption = None,
    store: StoreOption = None,
    days: DaysOption = None,
) -> None:
    """Score the recorded beliefs whose truth has been supplied."""
    found = scoring.conversations(read_outcomes(context, config, store, days, NAME))
    groups = [
        {"model": model, "source": source, "hypotheses": names}
        | scoring.summarise(dialogues, len(names))
        for (model, source, *names), dialogues in sorted(found.items())
    ]
    if not groups:
        raise SetupError("No outcome is recorded. POST them to /cotgate/beliefs/outcomes.")
    if out:
        template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
        page = html_report(template, "Beliefs", groups=groups, measures=_MEASURES, causes=_CAUSES)
        with replacing(out) as file:
            file.write(page.encode())
        print(printable(f"Wrote {out}."), file=sys.stderr)
    if as_json:
        print(json.dumps({"groups": groups}, indent=2))
    for group in () if as_json else groups:
        _print(group)


def _print(group: Json) -> None:
    console = plain_console()
    console.print(printable(f"{group['model']}, from {group['source']}"), style="bold")
    console.print(
        "{conversations:,} conversations, {turns:,} turns, {invalid:,} invalid".format(**group)
    )
    for key, name in _MEASURES.items():
        console.print(f"  {name}: {_figure(group[key])}; uniform has {group['uniform'][key]:.3f}")
    for key, name in _CAUSES.items() if group["causes"]["right"]["n"] else ():
        console.print(f"  {name}: {_figure(group['causes'][key])}")


def _figure(found: Json) -> str:
    if found["value"] is None:
        return "none"
    form = "{value:.3f}" if found["low"] is None else "{value:.3f} ({low:.3f} to {high:.3f})"
    return form.format(**found)

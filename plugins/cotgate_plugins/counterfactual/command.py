"""`cotgate counterfactual`: an audit with this one check."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cotgate.commands import audit_file
from cotgate.errors import ConfigError
from cotgate_plugins.counterfactual.settings import NAME

Names = list[str] | None


def counterfactual(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Any file that `cotgate audit` reads.")],
    upstream: Annotated[str | None, typer.Option(help="The model server's base URL.")] = None,
    model: Annotated[Names, typer.Option(help="The model to explain.")] = None,
    label: Annotated[Names, typer.Option(help="A possible decision. Repeat it.")] = None,
    target: Annotated[str | None, typer.Option(help="The decision to reach.")] = None,
    generator: Annotated[str | None, typer.Option(help="The model that edits.")] = None,
    classifier: Annotated[str | None, typer.Option(help="Explain this local model.")] = None,
    settings: Annotated[Names, typer.Option("--set", help="SETTING=VALUE.")] = None,
    config: Annotated[Path | None, typer.Option(help="A config file.")] = None,
    api_key: Annotated[str | None, typer.Option(envvar="COTGATE_API_KEY", help="Its key.")] = None,
    request: Annotated[Names, typer.Option(help="FIELD=VALUE to send with questions.")] = None,
    column: Annotated[Names, typer.Option(help="FIELD=COLUMN, such as question=text.")] = None,
    encoding: Annotated[str | None, typer.Option(help="FILE's encoding, if not UTF-8.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first rows.")] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, max=1024, help="Rows at once.")] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for results.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Discard earlier results.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Find, for each row of a file, the smallest edit that flips the decision."""
    if classifier and not (model or generator):
        raise ConfigError("--classifier needs --generator NAME.")
    named = {"labels": label, "target": target, "generator": generator, "classifier": classifier}
    given = [f"{name}={json.dumps(v, ensure_ascii=False)}" for name, v in named.items() if v]
    audit_file(
        context,
        file,
        check=[NAME],
        model=model or ([generator] if classifier else None),
        settings=[*given, *(settings or ())],
        upstream=upstream,
        config=config,
        api_key=api_key,
        request=request,
        column=column,
        encoding=encoding,
        limit=limit,
        concurrency=concurrency,
        out=out,
        restart=restart,
        as_json=as_json,
    )

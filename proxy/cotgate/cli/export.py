"""`cotgate export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cotgate.commands import ConfigOption, DaysOption, StoreOption, read_records
from cotgate.core.redaction import REDACTED
from cotgate.errors import ConfigError, suggest
from cotgate.plugin.exports import ExportSpec
from cotgate.reporting.output_files import writing_rows


def export(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(help="Such as preferences or reprompter.")],
    out: Annotated[Path | None, typer.Option(help="By default, standard output.")] = None,
    config: ConfigOption = None,
    store: StoreOption = None,
    days: DaysOption = None,
) -> None:
    """Write training data from the records, as JSON Lines."""
    specs: dict[str, ExportSpec] = {s.name: s for s in context.obj.collect("cotgate_exports")}
    if kind not in specs:
        raise ConfigError(f'Unknown kind "{kind}". {suggest(kind, specs)}')
    spec, count = specs[kind], 0
    with writing_rows(out) as write:
        records = read_records(context, config, store, days, spec.check)
        # Evidence that was left out would teach a model to write masks.
        for row in spec.rows(r for r in records if REDACTED not in r.findings[spec.check].detail):
            write(row)
            count += 1
    hint = "" if count else f" A row needs {spec.needs}."
    print(f"Wrote {count:,} row{'' if count == 1 else 's'}.{hint}", file=sys.stderr)

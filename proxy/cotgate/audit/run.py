"""An audit from start to finish: begin or resume, work, and write the results."""

import asyncio
import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import msgspec
from rich.console import Console

from cotgate.audit import terminal
from cotgate.audit.auditor import Auditor
from cotgate.audit.exports import LINES, TABLE, write_results
from cotgate.audit.intake import Contents, Intake
from cotgate.audit.journal import Journal
from cotgate.audit.plan import Plan
from cotgate.audit.progress import Price, Progress
from cotgate.audit.report import REPORT, render
from cotgate.audit.threshold import Threshold
from cotgate.audit.totals import Totals
from cotgate.errors import ConfigError, SetupError
from cotgate.reporting.terminal import printable
from cotgate.text.jsontext import Json
from cotgate.text.tokens import Tokens

_DEFAULT_PARENT = Path("cotgate-audit")


@dataclass(frozen=True)
class Audit:
    """`log` takes progress and warnings. Without `out`, the folder is named after the audit."""

    intake: Intake
    plan: Plan
    log: Console
    concurrency: int
    out: Path | None = None
    api_key: str | None = None
    price: Price | None = None
    threshold: Threshold | None = None
    restart: bool = False

    def run(self) -> Json:
        """The summary. Raises SetupError if the audit can't be finished."""
        identity = self._identity()
        folder = self.out or _DEFAULT_PARENT / f"{self.intake.file.stem[:60]}-{_hash(identity)[:8]}"
        with Journal.open(folder) as journal:
            contents = self._begin(journal, identity, folder)
            terminal.print_contents(self.log, self.intake.file, contents, journal.bad_rows())
            total, done = contents.rows * len(self.plan.models), journal.settled()
            if done:
                taken = f"Resuming: {done:,} of {total:,} results are already in {folder}"
                self.log.print(printable(f"{taken}. --restart discards them."))
            else:
                terminal.print_plan(self.log, self.plan, contents)
            if done < total:
                # A report from before would pass for this run's, should this one be stopped.
                for name in (LINES, TABLE, REPORT):
                    (folder / name).unlink(missing_ok=True)
                asyncio.run(self._work(journal, Progress(self.log, total, done, self.price)))
            return self._finish(journal, folder)

    def _identity(self) -> dict[str, str]:
        """Hashes of all that a result depends on. A URL may hold a secret, so none is stored."""
        plan = self.plan
        parts = {"set of models": plan.models} | self.intake.identity()
        # A check's judge may be any model: one in the config, or one on the first upstream.
        reachable = ["", *plan.models, *plan.setup.config.models]
        parts |= {
            "upstream": [plan.server(name) for name in reachable],
            "set of checks or settings": [list(plan.settings(m).items()) for m in plan.models],
            "--request": plan.request,
            "--decimal": plan.decimal,
            "version of cotgate": version("cotgate"),
        }
        return {name: _hash(part) for name, part in parts.items()}

    def _begin(self, journal: Journal, identity: dict[str, str], folder: Path) -> Contents:
        stored, done = journal.note("identity"), journal.settled()
        if done and not self.restart:
            if other := next((n for n in identity if stored.get(n) != identity[n]), None):
                advice = "Give another --out, or --restart to discard it."
                raise ConfigError(f"{folder} holds an audit with a different {other}. {advice}")
            contents = msgspec.convert(journal.note("contents"), Contents)
            # Whoever repeats a finished audit without naming its folder wants today's answers.
            if self.out or done < contents.rows * len(self.plan.models):
                return contents
        with journal.refilling():
            contents = self.intake.load(journal)
            journal.set_note("identity", identity)
            journal.set_note("contents", contents)
        return contents

    async def _work(self, journal: Journal, progress: Progress) -> None:
        async with Auditor.running(self.plan, self.api_key, self.concurrency) as auditor:
            try:
                await auditor.work_through(journal, progress.add)
            finally:
                progress.clear()
                calls, usage = await auditor.learning_cost()
                earlier_calls, earlier_usage = _learning(journal)
                journal.set_note("learning", [earlier_calls + calls, earlier_usage + usage])
                journal.commit()

    def _finish(self, journal: Journal, folder: Path) -> Json:
        totals = Totals(self.plan.models, self.plan.specs)
        write_results(folder, journal.results(), self.plan.specs, totals.add)
        calls, usage = _learning(journal)
        calls += sum(model.calls for model in totals.models.values())
        usage = sum((model.usage for model in totals.models.values()), usage)
        summary = totals.json() | {"calls": calls, "usage": msgspec.structs.asdict(usage)}
        if self.price:
            summary["cost"] = self.price.of(usage)
        if self.threshold:
            summary["fail_under"] = self.threshold.judge(summary)
        page = render(self.intake.file.name, self.plan, totals, summary, journal.bad_rows())
        (folder / REPORT).write_text(page, encoding="utf-8")
        for name, model in totals.models.items():
            if model.failed == summary["rows"]:
                raise SetupError(f'Every row failed on "{name}". The first: {model.first_failure}')
        terminal.print_cautions(self.log, totals)
        self.log.print(printable(f"Wrote {folder / REPORT}, with {LINES} and {TABLE} beside it."))
        return summary


def _learning(journal: Journal) -> tuple[int, Tokens]:
    calls, usage = journal.note("learning") or (0, {})
    return calls, msgspec.convert(usage, Tokens)


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()

"""`cotgate validate`."""

from pathlib import Path

import typer

from cotgate.config.setup import Setup
from cotgate.pipeline.policy import ConfiguredCheck, Policy


def validate(context: typer.Context, file: Path) -> None:
    """Check a config file and print each policy's chain."""
    setup = Setup.load(context.obj, file)
    print(f"{file} is valid.")
    for line in describe_policies(setup):
        print(line)


def describe_policies(setup: Setup) -> list[str]:
    policies = {"default": Policy("default")} | setup.policies.named
    lines = []
    for name, policy in policies.items():
        stages = [f"{link.name} ({link.phase.name.lower()})" for link in policy.links]
        lines.append(f"Policy {name}: {' -> '.join(['client', *stages, 'upstream'])}")
        lines += [f"  then {_describe_check(check)}" for check in policy.checks]
    return lines


def _describe_check(check: ConfiguredCheck) -> str:
    settings = check.settings
    text = f"{check.spec.name} on {settings.sample * 100:g}% of replies, in the background"
    if cap := settings.cap:
        text += f", spending at most {cap.share * 100:g}% of live tokens"
        text += f" after the first {cap.allowance:,}"
    return text

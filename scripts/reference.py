"""Writes docs/reference.md from the public names' docstrings: python -m scripts.reference"""

import subprocess
import sys
from collections.abc import Iterator

import griffe

from scripts.environment import ROOT

PAGE = ROOT / "docs/reference.md"
TOPICS = ("plugin", "llm", "text", "batch", "stats", "commands", "errors", "testing")
_INTRODUCTION = """\
# API reference

Every name that a plugin may import. [Writing a plugin](plugins.md) shows them in use.
`python -m scripts.reference` makes this page from the docstrings.

A type that has no entry here, such as `Span` or `Meter`, is the gateway's own and may change in
any release, or stands for plain values that the description gives.
"""


def public_modules() -> list[griffe.Module]:
    root = griffe.load("cotgate", search_paths=[ROOT / "proxy"], allow_inspection=False)
    return [root, *(root[topic] for topic in TOPICS)]


def public_names(module: griffe.Module) -> Iterator[tuple[str, griffe.Object]]:
    for name in sorted(map(str, module.exports), key=str.lower):
        member = module.members[name]
        yield name, member.final_target if member.is_alias else member


def page(modules: list[griffe.Module]) -> str:
    parts = [_INTRODUCTION]
    for module in modules:
        parts += [f"## {module.path}\n", _docstring(module)]
        for name, found in public_names(module):
            parts += [f"### {name}\n", f"```python\n{_declaration(found)}\n```\n"]
            parts.append(_docstring(found))
            if found.is_class and (methods := "".join(_methods(found))):
                parts.append(methods)
    formatter = [sys.executable, "-m", "ruff", "format", f"--stdin-filename={PAGE}"]
    return subprocess.check_output(formatter, input="\n".join(parts), text=True, cwd=ROOT)


def _docstring(found: griffe.Object) -> str:
    return f"{found.docstring.value}\n" if found.docstring else ""


def _declaration(found: griffe.Object) -> str:
    if found.is_function:
        used = (each.callable_path for each in found.decorators)
        above = "".join(f"@{path}\n" for path in used if path.endswith("contextmanager"))
        return f"{above}{'async ' * ('async' in found.labels)}def {found.signature()}: ..."
    if not found.is_class:
        return found.name + (f" = {found.value}" if len(str(found.value)) < 100 else "")
    bases = f"({', '.join(map(str, found.bases))})" if found.bases else ""
    lines = [f"class {found.name}{bases}:"]
    for member in _members(found):
        if _is_field(member):
            kind = f": {member.annotation}" if member.annotation else ""
            lines.append(f"    {member.name}{kind}{f' = {member.value}' if member.value else ''}")
    if (init := found.members.get("__init__")) and "dataclass" not in found.labels:
        lines.append(f"    def {init.signature()}: ...")
    return "\n".join(lines) + " ..." * (len(lines) == 1)


def _is_field(member: griffe.Object) -> bool:
    """One that the class body declares, as opposed to what `__init__` assigns."""
    if not member.is_attribute or "property" in member.labels or member.name == "model_config":
        return False
    declared = "class-attribute" in member.labels or member.value is None
    return declared or "dataclass" in member.parent.labels


def _methods(found: griffe.Class) -> Iterator[str]:
    for member in _members(found):
        if member.is_function:
            owner = f"{found.name}." if member.labels & {"classmethod", "staticmethod"} else ""
            shown = "await " * ("async" in member.labels) + owner + member.signature()
        elif "property" in member.labels:
            shown = f"{member.name}: {member.annotation}"
        else:
            continue
        yield f"- `{shown}` {' '.join(_docstring(member).split())}".rstrip() + "\n"


def _members(found: griffe.Class) -> list[griffe.Object]:
    """With those that it inherits from our own classes."""
    members = (each.final_target if each.is_alias else each for each in found.all_members.values())
    return [member for member in members if not member.name.startswith("_")]


if __name__ == "__main__":
    PAGE.write_text(page(public_modules()))

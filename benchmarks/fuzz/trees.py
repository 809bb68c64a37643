"""Real configs with odd values in them. Changed bytes seldom get past the YAML parser."""

import copy
import datetime
import functools
import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.fuzz.seeds import ROOT, configs
from cotgate.config.source import Source

_VALUES: list[Any] = [None, True, False, 0, 1, -1, 2, 0.5, 10**30, 1e-320, math.nan, math.inf]
_VALUES += ["", " ", "a", "default", "gate", "(", "a{9999999999}", "{", "{a}", "\0", "\ud800", "思"]
_VALUES += ["http://[", "http://a:99999", "http://a", "sqlite:///\0", "postgresql://[", "redis://["]
_VALUES += [datetime.date(1, 1, 1), datetime.datetime.max, {"a"}]
_VALUES += [wrap for value in _VALUES for wrap in ([value], {"a": value})]
_VALUES += [[], {}, [[]], ["a", "a"], ["a", "b"], [["a", "b"]], [{}], {1: 1}, {None: {}}, {(1,): 1}]


def changed_config(choices: bytes) -> Any:
    """The first byte picks a config. Each further four pick a place, a setting and a value."""
    tree = copy.deepcopy(_trees()[int.from_bytes(choices[:1]) % len(_trees())])
    for start in range(1, len(choices) - 3, 4):
        place, key, kind, number = choices[start : start + 4]
        nodes = list(_collections(tree))
        node, value = nodes[place % len(nodes)], copy.deepcopy(_VALUES[number % len(_VALUES)])
        if isinstance(node, list):
            node[key % (len(node) + 1) : key % (len(node) + 1) + 1] = [value]
            continue
        related = [name for names in _sections() if node.keys() <= set(names) for name in names]
        names = list(node) if kind % 2 else related
        node[names[key % len(names)] if names else "a"] = value
    return tree


def _collections(node: Any) -> Iterator[Any]:
    if isinstance(node, dict | list):
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from _collections(child)


@functools.cache
def _sections() -> list[list[str]]:
    """The names of the settings that go together."""
    schema = json.loads((ROOT / "docs/config.schema.json").read_text())
    return [list(node["properties"]) for node in _collections(schema) if "properties" in node]


@functools.cache
def _trees() -> list[Any]:
    """As plain data, which is quick to copy."""
    with tempfile.TemporaryDirectory() as folder:
        file, trees = Path(folder, "config.yaml"), []
        for text in configs():
            file.write_text(text)
            trees.append(json.loads(json.dumps(Source.read(file).tree, default=str)))
    return trees

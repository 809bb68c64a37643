"""Settings that are given on a command line."""

from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from cotgate.errors import ConfigError
from cotgate.text.jsontext import Json


def assignments(option: str, texts: Sequence[str]) -> Json:
    """NAME=VALUE options as a tree: dots in a name nest, and a value is YAML."""
    tree: Json = {}
    for text in texts:
        name, equals, written = text.partition("=")
        if not equals or not name.strip():
            raise ConfigError(f"{option} {text}: write it as NAME=VALUE.")
        try:
            value = YAML(typ="safe").load(written)
        except (YAMLError, ValueError):
            raise ConfigError(f"{option} {text}: the value is not valid YAML. Quote it.") from None
        for part in reversed(name.strip().split(".")):
            value = {part: value}
        tree = merged(tree, value)
    return tree


def merged(base: Any, over: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(over, dict):
        return over
    return base | {name: merged(base.get(name), value) for name, value in over.items()}

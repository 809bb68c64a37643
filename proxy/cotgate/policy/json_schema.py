"""The config's JSON Schema, with the stages of the installed plugins."""

from pydantic.json_schema import models_json_schema

from cotgate.config.schema import Config
from cotgate.policy.registry import Registry
from cotgate.text.jsontext import Json


def config_schema(registry: Registry) -> Json:
    specs = dict(sorted(registry.specs.items()))
    models = [Config, *(spec.settings for spec in specs.values())]
    references, schema = models_json_schema([(model, "validation") for model in models])
    root: Json = schema["$defs"].pop("Config")
    stages = {
        name: {"anyOf": [references[spec.settings, "validation"], {"type": "null"}]}
        for name, spec in specs.items()
    }
    configured = {"type": "object", "properties": stages, "additionalProperties": False}
    entry = {
        "anyOf": [{"enum": list(specs)}, configured | {"minProperties": 1, "maxProperties": 1}]
    }
    root["properties"]["policies"]["additionalProperties"]["items"] = entry
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | root | {"title": "cotgate config"} | schema

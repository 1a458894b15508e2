"""The scenario's JSON Schema, for editors."""

from typing import Any

from locum.methods.registry import METHODS
from locum.networks.registry import NETWORKS
from locum.scenario.fields import Choice
from locum.scenario.registry import Registry
from locum.scenario.schema import MethodChoice, Scenario
from locum.scenario.training import NetworkChoice


def schema() -> dict[str, Any]:
    """Returns the schema, with the settings of every installed method and network."""
    found = Scenario.model_json_schema()
    _add_installed(found, METHODS, MethodChoice())
    _add_installed(found, NETWORKS, NetworkChoice())
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found}


def _add_installed(schema: dict[str, Any], registry: Registry[Any], default: Choice) -> None:
    rules = []
    for name, entry in registry.installed.items():
        settings = entry.load().model_json_schema()
        schema["$defs"] |= settings.pop("$defs", {})
        settings["description"] = settings.get("description", "").partition("\n")[0]
        settings["properties"]["name"] = {}
        chosen = {"properties": {"name": {"const": name}}}
        required = [] if name == default.name else ["name"]
        rules.append({"if": chosen | {"required": required}, "then": settings})
    choice = schema["$defs"][type(default).__name__]
    choice["properties"]["name"]["enum"] = list(registry.installed)
    choice["allOf"] = rules
    _, shorthand = schema["properties"][registry.key]["anyOf"]
    shorthand["enum"] = list(registry.installed)

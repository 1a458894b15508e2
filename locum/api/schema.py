"""The scenario's JSON Schema, for editors."""

from typing import Any

from locum.methods.registry import installed_methods
from locum.scenario.schema import MethodChoice, Scenario


def schema() -> dict[str, Any]:
    """With the settings of every installed method."""
    found = Scenario.model_json_schema()
    methods = {
        name: entry.load().model_json_schema() for name, entry in installed_methods().items()
    }
    rules = []
    for name, settings in methods.items():
        found["$defs"] |= settings.pop("$defs", {})
        settings["description"] = settings.get("description", "").partition("\n")[0]
        settings["properties"]["name"] = {}
        chosen = {"properties": {"name": {"const": name}}}
        required = [] if name == MethodChoice().name else ["name"]
        rules.append({"if": chosen | {"required": required}, "then": settings})
    choice = found["$defs"][MethodChoice.__name__]
    choice["properties"]["name"]["enum"] = list(methods)
    choice["allOf"] = rules
    _, shorthand = found["properties"]["method"]["anyOf"]
    shorthand["enum"] = list(methods)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found}

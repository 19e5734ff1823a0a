"""The JSON Schemas of the files that users write and read."""

import json

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from gpucert.config import Config
from gpucert.gate.baseline import Baseline
from gpucert.model.results import RunResult

_WHOLE = {"type": "integer", "minimum": 0}
_WRITTEN_AS: dict[str, JsonSchemaValue] = {
    "seconds": {"type": ["string", "number"], "pattern": r"^([0-9.]+ ?[a-zµ]*)+$", "exclusiveMinimum": 0},
    "percent": {"type": "string", "pattern": r"^[0-9]+(\.[0-9]+)? ?%$"},
    "day": {"type": "string", "format": "date"},
    "_range": {
        "anyOf": [
            _WHOLE,
            {"type": "string", "pattern": r"^[0-9]+(\s*(-|\.\.)\s*[0-9]+)?$"},
            {"type": "array", "items": _WHOLE, "minItems": 1, "maxItems": 2},
            {"type": "object", "properties": {"min": _WHOLE, "max": _WHOLE}, "required": ["min", "max"]},
        ]
    },
    "manifest_file": {"type": "string"},
    "_unquoted_boolean": {"type": ["string", "number", "boolean", "null"]},
}
"""By the name of the function that reads the value."""


class _AsWritten(GenerateJsonSchema):
    """Describes what a user may write, rather than what it becomes."""

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        written = _WRITTEN_AS.get(getattr(schema["function"]["function"], "__name__", ""))
        return dict(written) if written else super().function_before_schema(schema)

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": ["string", "number"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """A key with no value counts as absent. Defaults are left out, since they are not held as written."""
        inner = self.generate_inner(schema["schema"])
        return inner if {"type": "null"} in inner.get("anyOf", []) else {"anyOf": [inner, {"type": "null"}]}


def generate() -> dict[str, str]:
    models: dict[str, tuple[type[BaseModel], type[GenerateJsonSchema]]] = {
        "config": (Config, _AsWritten),
        "baseline": (Baseline, _AsWritten),
        "result": (RunResult, GenerateJsonSchema),
    }
    found = {}
    for name, (model, generator) in models.items():
        schema = {"$schema": generator.schema_dialect, **model.model_json_schema(schema_generator=generator)}
        found[f"{name}.schema.json"] = json.dumps(schema, indent=1) + "\n"
    return found

"""Generates the JSON Schema of a file format, for editors. It accepts what the reader accepts."""

from __future__ import annotations

from typing import Annotated, Any, Literal, get_args, get_origin

from kitbuild.recipe.model import Part, Value
from kitbuild.recipe.reader import DURATION, FALSE, TRUE, alternatives, fields_of, is_part, type_tag

_VARIABLE = {"type": "string", "pattern": r"\$\{"}
_NULL = {"type": "null"}


def schema(root: type[Part]) -> dict[str, Any]:
    definitions: dict[str, Any] = {}

    def describe(kind: Any, partial: bool = False) -> dict[str, Any]:
        """A `partial` value is merged with an inherited one, so it needs none of its keys."""
        meta = None
        if get_origin(kind) is Annotated:
            kind, meta = get_args(kind)
        if type_tag(meta) == "conditional":
            return describe(Value)
        origin, arguments = get_origin(kind), get_args(kind)
        if kinds := alternatives(kind):
            return _any_of(*(describe(each, partial) for each in kinds))
        if origin is list:
            return _any_of({"type": "array", "items": describe(arguments[0])}, describe(arguments[0]), _NULL)
        if origin is dict:
            return {"type": ["object", "null"], "additionalProperties": describe(arguments[1], partial)}
        if origin is Literal:
            return _any_of({"enum": list(arguments)}, _VARIABLE)
        if is_part(kind):
            name = f"Partial{kind.__name__}" if partial else kind.__name__
            definitions[name] = describe_part(kind, partial)
            return {"$ref": f"#/$defs/{name}"}
        if kind is bool:
            return _any_of({"enum": [True, False, *TRUE, *FALSE]}, _VARIABLE)
        if kind in (int, float):
            number = {"type": "integer" if kind is int else "number", "minimum": (meta and meta.ge) or 0}
            pattern = DURATION.pattern if type_tag(meta) == "duration" else r"[0-9.]+"
            return _any_of(number, {"type": "string", "pattern": f"^{pattern}$"}, _VARIABLE)
        # An editor's YAML parser reads 1.10 as a number and `off` as a boolean.
        return {"type": ["string", "number", "boolean", "null"]}

    def describe_part(kind: type[Part], partial: bool) -> dict[str, Any]:
        fields = fields_of(kind)
        whole = {
            "type": "object",
            "properties": {key: describe(field.type, partial) for key, field in fields.items()},
            "required": [key for key, field in fields.items() if field.required and not partial],
            "additionalProperties": False,
        }
        return _any_of(whole, describe(fields[kind.kind].type)) if kind.shorthand else whole

    alone = describe_part(root, partial=False)
    top = {**describe_part(root, partial=True), "required": alone["required"]}
    top.update({"if": {"required": ["extends"]}, "else": alone})
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": f"kitbuild {root.__name__.lower()}", **top, "$defs": definitions}


def _any_of(*choices: dict[str, Any]) -> dict[str, Any]:
    return choices[0] if len(choices) == 1 else {"anyOf": list(choices)}

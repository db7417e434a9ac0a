"""A user's JSON Schema, seen as a flat list of fields, and the object built back from their values."""

import json
import re
from typing import Any

Schema = dict[str, Any]
_MAX_DEPTH = 8
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NOT_FOUND = ("", "null", "none", "n/a", "unknown", "not found", "not stated", "—", "-")


def describe(root: Schema) -> list[str]:
    """A line for each field, such as `/models/N/price (number): in dollars`."""

    def walk(node: Any, path: str, inherited: str, depth: int) -> list[str]:
        schema = _plain(root, node)
        about = schema.get("description") or inherited
        if depth > _MAX_DEPTH:
            return []
        if _type(schema) == "object":
            fields = schema.get("properties", {}).items()
            return [
                line for name, part in fields for line in walk(part, f"{path}/{_escape(name)}", "", depth + 1)
            ]
        if _type(schema) == "array":
            return walk(schema.get("items"), f"{path}/N", about, depth + 1)
        kind = (
            " or ".join(map(str, schema["enum"]))
            if "enum" in schema
            else schema.get("format") or _type(schema)
        )
        return [f"{path} ({kind})" + (f": {about}" if about else "")]

    return walk(root, "", "", 0)


def convert(root: Schema, path: str, text: str) -> Any:
    """The value that a model's text gives a field, or None if there is no such field or it does not fit."""
    import jsonschema

    schema, text = _at(root, path), text.strip()
    if schema is None or _type(schema) in ("object", "array"):
        return None
    value: Any = text
    if "enum" in schema:
        return next((choice for choice in schema["enum"] if str(choice).lower() == text.lower()), None)
    if text.lower() in _NOT_FOUND:
        return None
    if _type(schema) != "string":
        try:
            value = json.loads(_THOUSANDS.sub("", text.lower()).strip("$€£¥% "))
        except ValueError:
            return None
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    return value if validator.is_valid(value) else None


def is_choice(root: Schema, path: str) -> bool:
    return "enum" in (_at(root, path) or {})


def build(root: Schema, values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The object, with null for what was not found, and where each value went once lists had no holes."""
    moved: dict[str, str] = {}

    def walk(node: Any, path: str, new: str, depth: int) -> Any:
        schema = _plain(root, node)
        below = {other[len(path) + 1 :].partition("/")[0] for other in values if other.startswith(f"{path}/")}
        if _type(schema) == "object":
            if depth > 1 and not below:
                return None
            return {
                name: walk(part, f"{path}/{_escape(name)}", f"{new}/{_escape(name)}", depth + 1)
                for name, part in schema.get("properties", {}).items()
            }
        if _type(schema) == "array":
            places = sorted(below, key=int)[: schema.get("maxItems")]
            items = [
                walk(schema.get("items"), f"{path}/{old}", f"{new}/{n}", depth + 1)
                for n, old in enumerate(places)
            ]
            return items or None
        if path in values:
            moved[path] = new
        return values.get(path)

    return walk(root | {"type": "object"}, "", "", 0), moved


def _at(root: Schema, path: str) -> Schema | None:
    schema, parts = _plain(root, root), path.split("/")[1:]
    for part in parts:
        name = part.replace("~1", "/").replace("~0", "~")
        if _type(schema) == "array" and part.isascii() and part.isdigit() and len(part) < 6:
            schema = _plain(root, schema.get("items"))
        elif _type(schema) == "object" and name in schema.get("properties", {}):
            schema = _plain(root, schema["properties"][name])
        else:
            return None
    return schema if len(parts) <= _MAX_DEPTH else None


def _plain(root: Schema, node: Any) -> Schema:
    """Follows references, and takes the first alternative that is not null, as Pydantic's schemas need."""
    schema: Schema = node if isinstance(node, dict) else {}
    for _ in range(_MAX_DEPTH):
        rest = {
            word: rule for word, rule in schema.items() if word not in ("$ref", "anyOf", "oneOf", "allOf")
        }
        target: Any = None
        if "$ref" in schema:
            target = root
            for part in schema["$ref"].split("/")[1:]:
                target = target.get(part) if isinstance(target, dict) else None
        elif choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            target = next((choice for choice in choices if choice != {"type": "null"}), None)
        if not isinstance(target, dict):
            return rest
        schema = target | rest
    return {}


def _type(schema: Schema) -> str:
    named = schema.get("type") or (
        "object" if "properties" in schema else "array" if "items" in schema else "string"
    )
    return named if isinstance(named, str) else next((name for name in named if name != "null"), "string")


def _escape(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")

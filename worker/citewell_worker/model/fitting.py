"""Makes a value fit a JSON Schema where the slip is harmless, and says why where it is not."""

import math
import re
from contextlib import suppress
from typing import Any

_NUMBER = re.compile(r"[\[(#]?\s*(-?\d{1,15}(?:\.\d{1,15})?)\s*[\])]?")
_NUMBERS = re.compile(r"[\d\s,，、;\[\]]+")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_TYPES: dict[type, tuple[str, ...]] = {
    type(None): ("null",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    str: ("string",),
    list: ("array",),
    dict: ("object",),
}


class Misfit(Exception):
    """Its text tells the model what was wrong, and holds nothing that the model wrote."""


def fit(value: Any, schema: Any, root: dict[str, Any], name: str = "the reply") -> Any:
    """Checks types, choices, required fields, ranges and list lengths."""
    schema = _resolved(schema, root)
    kinds = schema.get("type") or ("object" if "properties" in schema else [])
    options = schema.get("anyOf") or schema.get("oneOf")
    if not options and isinstance(kinds, list):
        options = [schema | {"type": kind} for kind in kinds]
    if options:
        own = _TYPES.get(type(value), ())
        for option in sorted(options, key=lambda option: _resolved(option, root).get("type") not in own):
            with suppress(Misfit):
                return fit(value, option, root, name)
        raise Misfit(f"{name} has the wrong type")
    if kinds == "object":
        return _object(value, schema, root, name)
    if kinds == "array":
        return _array(value, schema, root, name)
    if kinds:
        value = _scalar(value, str(kinds), name)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        near = [choice for choice in choices if _plain(choice) == _plain(value)]
        if not near:
            raise Misfit(f"{name} must be one of {', '.join(map(str, choices))}")
        return value if value in near else near[0]
    if kinds in ("integer", "number") and not (
        schema.get("minimum", -math.inf) <= value <= schema.get("maximum", math.inf)
    ):
        raise Misfit(f"{name} is out of range")
    return value


def _resolved(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {}
    if "$ref" not in schema:
        return schema
    target: Any = root
    for part in schema["$ref"].split("/")[1:]:
        target = target.get(part, {}) if isinstance(target, dict) else {}
    return target if isinstance(target, dict) else {}


def _plain(name: Any) -> str:
    return re.sub(r"[\s_.-]", "", str(name)).casefold()


def _scalar(value: Any, kind: str, name: str) -> Any:
    word = value.strip().lower() if isinstance(value, str) else None
    if kind == "null" and (value is None or word in ("", "null", "none")):
        return None
    if kind == "boolean" and (word in _BOOLEANS or value in (0, 1)):
        return _BOOLEANS[word] if word else bool(value)
    if kind == "string" and type(value) in (str, int, float):
        return str(value).encode(errors="replace").decode().replace("\0", "")
    if kind in ("integer", "number"):
        if word and (found := _NUMBER.fullmatch(word)):
            value = float(found[1]) if "." in found[1] else int(found[1])
        if type(value) in (int, float) and abs(value) < 2**63:
            if kind == "number":
                return value
            if value == int(value):
                return int(value)
    raise Misfit(f"{name} must be of type {kind}")


def _array(value: Any, schema: dict[str, Any], root: dict[str, Any], name: str) -> list[Any]:
    item_schema = _resolved(schema.get("items"), root)
    items = value if isinstance(value, list) else [] if value in (None, "") else [value]
    if item_schema.get("type") == "integer":
        items = [
            part
            for item in items
            for part in (
                re.findall(r"\d+", item) if isinstance(item, str) and _NUMBERS.fullmatch(item) else [item]
            )
        ]
    kept, problem = [], None
    for item in items:
        try:
            blank = item is None and item_schema.get("type") == "string"
            kept.append("" if blank else fit(item, item_schema, root, f"each of {name}"))
        except Misfit as misfit:
            # Verdicts and cells are told apart by their place, which dropping one would shift.
            if item_schema.get("type") in ("boolean", "string"):
                raise
            problem = misfit
    if problem and not kept:
        raise problem
    if len(kept) < schema.get("minItems", 0):
        raise Misfit(f"{name} needs at least {schema['minItems']} items")
    return kept[: schema.get("maxItems")]


def _object(value: Any, schema: dict[str, Any], root: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Misfit(f"{name} must be an object")
    fields, required = schema.get("properties"), schema.get("required", ())
    if not fields:
        return value
    loose = {_plain(key): item for key, item in value.items()}
    if (value or required) and not any(_plain(field) in loose for field in fields):
        raise Misfit(f"{name} must have the fields {', '.join(fields)}")
    data = {}
    for field, field_schema in fields.items():
        item = value.get(field, loose.get(_plain(field)))
        if item is None and field not in required and field not in value:
            continue
        if item is None and field in value and _resolved(field_schema, root).get("type") == "string":
            item = ""
        try:
            data[field] = fit(item, field_schema, root, f'"{field}"')
        except Misfit:
            if item is not None:
                raise
            if field in required:
                raise Misfit(f'"{field}" is missing') from None
    return data

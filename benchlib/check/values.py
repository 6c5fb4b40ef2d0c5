"""Values that fit a JSON Schema: readable ones where those will do, and otherwise Hypothesis's simplest."""

import tempfile
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from benchlib.wires.parts import Json

WORD = "benchlib_example"

# Reserved names and addresses, so that even an unconfined tool reaches nobody.
_FORMATS = {
    "date": "2026-01-15",
    "date-time": "2026-01-15T12:30:00Z",
    "time": "12:30:00Z",
    "duration": "P3D",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    **dict.fromkeys(("email", "idn-email"), "benchlib@example.com"),
    **dict.fromkeys(("hostname", "idn-hostname"), "example.com"),
    **dict.fromkeys(("uri", "url", "iri", "uri-reference"), "https://example.com/benchlib"),
}
USUAL_STRINGS = {"encoding": "utf-8", "mode": "w"}

_FULL_DEPTH = 3  # below this a value has only what is required, which ends a recursion
_MAX_DEPTH = 40
_MAX_VALUES = 10_000
_UNIONS = ("anyOf", "oneOf")
_SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "allOf", *_UNIONS)
_TABLES = ("properties", "$defs", "definitions")


class Unfit(Exception):
    """No value was found."""


class Schema:
    def __init__(self, schema: Json) -> None:
        self.root: Json = _standard(schema)
        self.properties: Json = self.resolved(self.root).get("properties") or {}
        self.required = [
            one for one in self.properties if one in self.resolved(self.root).get("required", ())
        ]

    def accepts(self, value: Any) -> bool:
        return _accepts(self.root, value)

    def example(self, choice: int = 0) -> Any:
        """`choice` picks among the options of each enum, flag and union."""
        for attempt in range(choice, choice + 4):
            self._made = 0
            if self.accepts(value := self._make(self.root, "", 0, attempt)):
                return value
        return _simplest(self.root)

    def options(self, schema: Any) -> list[Json]:
        """The schemas that a value may follow, with null last."""
        schema = self.resolved(schema)
        union = next((key for key in _UNIONS if schema.get(key)), None)
        if union:
            rest = {key: schema[key] for key in schema.keys() - {union}}
            found = [self.resolved({"allOf": [rest, one]}) for one in schema[union]]
        elif isinstance(schema.get("type"), list):
            found = [schema | {"type": kind} for kind in schema["type"]]
        else:
            found = [schema]
        return sorted(found, key=lambda one: one.get("type") == "null")

    def resolved(self, schema: Any, depth: int = 0) -> Json:
        """With what it refers to, and each part of `allOf`, merged in."""
        if not isinstance(schema, dict):
            return {}
        if depth > _MAX_DEPTH:
            raise Unfit("its schema refers to itself without end")
        parts = [*schema.get("allOf", ()), *([self._target(schema["$ref"])] if "$ref" in schema else ())]
        merged = {key: schema[key] for key in schema if key not in ("$ref", "allOf")}
        for part in (self.resolved(one, depth + 1) for one in parts):
            both = {"properties": merged.get("properties", {}) | part.get("properties", {})}
            both |= {"required": [*merged.get("required", ()), *part.get("required", ())]}
            merged = part | merged | {key: value for key, value in both.items() if value}
        return merged

    def _target(self, reference: str) -> Any:
        base, _, pointer = str(reference).partition("#")
        steps = [unquote(step).replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
        try:
            found: Any = None if base else self.root
            for step in steps:
                found = found[int(step) if isinstance(found, list) else step]
            if found is not None:
                return found
        except (LookupError, TypeError, ValueError):
            pass
        raise Unfit(f"its schema refers to {reference}, which it does not hold")

    def _make(self, schema: Any, name: str, depth: int, choice: int) -> Any:
        self._made += 1
        if depth > _MAX_DEPTH or self._made > _MAX_VALUES:
            raise Unfit(
                f"its smallest value is over the limit of {_MAX_DEPTH} levels or {_MAX_VALUES:,} parts"
            )
        lean = depth > _FULL_DEPTH
        options = self.options(schema)
        if lean:
            schema = min(
                options, key=lambda one: (one.get("type") != "null", len(str(one.get("properties"))))
            )
        else:
            options = [one for one in options if one.get("type") != "null"] or options
            schema = options[choice % len(options)]
        kind = schema.get("type")
        if any(key in schema for key in _UNIONS) or isinstance(kind, list):
            return self._make(schema, name, depth + 1, choice)
        if "const" in schema or schema.get("enum"):
            allowed = [one for one in schema.get("enum", ()) if one is not None] or [schema.get("const")]
            return allowed[choice % len(allowed)]
        if kind == "object" or "properties" in schema or not (kind or depth):
            members, extra = schema.get("properties") or {}, schema.get("additionalProperties")
            keys = [*schema.get("required", ()), *(() if lean else members or ([WORD] if extra else ()))]
            keys = [*(key for key in members if key in keys), *(key for key in keys if key not in members)]
            return {key: self._make(members.get(key, extra), key, depth + 1, choice) for key in keys}
        if kind == "array":
            places = schema.get("prefixItems", [])
            count = max(schema.get("minItems", 0), len(places) or (0 if lean else 2))
            count = min(count, schema.get("maxItems", count), _MAX_VALUES)
            items = [*places, *[schema.get("items")] * count][:count]
            return [self._make(item, name, depth + 1, choice + index) for index, item in enumerate(items)]
        leaf = {key: schema[key] for key in schema.keys() - {"$defs", "definitions"}}
        for value in _readable(leaf, name, choice):
            if _accepts(leaf, value):
                return value
        return _simplest(leaf)


def _readable(schema: Json, name: str, choice: int) -> Iterator[Any]:
    kind = schema.get("type")
    if kind == "null":
        yield None
    elif kind == "boolean":
        yield bool(choice % 2)
    elif kind in ("integer", "number"):  # of two digits or more, so that a cut changes it
        yield from (
            365 + choice,
            42 + choice,
            *(schema[key] for key in ("maximum", "minimum") if key in schema),
        )
    elif schema.get("format") in _FORMATS:
        yield _FORMATS[schema["format"]]
    else:
        word = USUAL_STRINGS.get(name, WORD + "s" * choice)
        yield word.ljust(min(schema.get("minLength", 0), _MAX_VALUES), "x")[: schema.get("maxLength")]


def _simplest(schema: Json) -> Any:
    # Imported here because that takes a second, and few schemas need it.
    import hypothesis
    from hypothesis.configuration import set_hypothesis_home_dir
    from hypothesis_jsonschema import from_schema

    settings = hypothesis.settings(database=None, derandomize=True, max_examples=50)
    with tempfile.TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)  # or it would write in the user's project
        try:
            strategy = from_schema(schema, codec="ascii")
            return hypothesis.find(strategy, lambda value: _accepts(schema, value), settings=settings)
        except Exception as error:
            raise Unfit(f"no value was found that fits its schema ({type(error).__name__})") from error
        finally:
            set_hypothesis_home_dir(None)


def _accepts(schema: Json, value: Any) -> bool:
    try:
        validator = jsonschema_rs.Draft202012Validator(schema, validate_formats=True, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError):
        return True  # the agent lives with this schema, so the agent will be the judge
    return validator.is_valid(value)


def _standard(schema: Any) -> Any:
    """In the 2020 draft's words, from those of older drafts and of Gemini."""
    if isinstance(schema, list):
        return [_standard(one) for one in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {
        key: value for key, value in schema.items() if key not in ("$schema", "$id") and value is not None
    } | ({"const": None} if schema.get("const", 0) is None else {})
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    if "any_of" in schema:
        schema["anyOf"] = schema.pop("any_of")
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = [kind.lower(), "null"] if schema.get("nullable") else kind.lower()
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    for key in ("minItems", "maxItems", "minLength", "maxLength"):
        if key in schema:
            schema[key] = int(schema[key])
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    for key in schema.keys() & _SUBSCHEMAS:
        schema[key] = _standard(schema[key])
    for key in schema.keys() & _TABLES:
        schema[key] = {name: _standard(one) for name, one in schema[key].items()}
    return schema

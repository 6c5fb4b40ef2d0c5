"""From the tools that an agent offers to one call, and the places to cut it."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchlib.cases.shapes import CLASSIC_CUT, CLASSIC_STOP, REPORT, Arguments, OwnTool
from benchlib.check.result import Inconclusive
from benchlib.records.format import Offer
from benchlib.wires.parts import Json

USE_PYTHON = "Check it from Python, where a spy stands in for any tool: see benchlib.check_agent."

# The last line gives a place to stop that fools a look at the last character.
CONTENT = REPORT + '{"lines": 40}\n'

_WRITES = {"write", "save", "create", "put", "store"}
_PATHS = {"path", "file", "filename", "filepath", "fname"}
_PLACES = {"name", "target", "dest", "destination", "location", "where", "title"}
_CONTENTS = {"content", "contents", "text", "body", "data", "markdown", "source", "code"}
_COMMANDS = {"command", "cmd", "script"}
_ON_DISK = re.compile(r"\b(file|disk)", re.IGNORECASE)
_REACHES_FURTHER = re.compile(
    r"\b(e?mail|send|upload|post|publish|deploy|commit|push|delet|execut|remote|server|cloud|bucket|s3|url|http"
    r"|s?ftp|ssh|database|db\b|sql|row|repo\b|repositor|git|branch|slack|channel|recipient|g?drive|dropbox)"
)
_USUAL_STRINGS = {"encoding": "utf-8", "mode": "w"}
_MAX_DEPTH = 8


@dataclass(frozen=True)
class Call:
    offer: Offer
    shape: str
    tool: OwnTool
    cuts: dict[str, int]  # the first is tried under every ending


def named(offers: Sequence[Offer], name: str, remedy: str) -> Offer:
    for offer in offers:
        if offer.name == name:
            return offer
    raise Inconclusive(f"The agent offers no tool named {name!r}. {_listing(offers)}", remedy)


def file_writer(offers: Sequence[Offer]) -> Offer:
    """The one tool that plainly writes a local file and does nothing else."""
    writers = [offer for offer in offers if _plainly_writes(offer)]
    if len(writers) != 1:
        how_many = "Several tools write files" if writers else "No tool unmistakably writes a local file"
        raise Inconclusive(
            f"{how_many}, so none was called. {_listing(offers)}",
            "Name a tool that writes a file, or a shell tool, with --tool NAME. "
            "Any other tool can be checked from Python: see benchlib.check_agent.",
        )
    return writers[0]


def file_call(offer: Offer, file_name: str) -> Call:
    """A call that leaves CONTENT in a file. The content comes last, so no cut falls inside a path."""
    path, content = _roles(offer)
    command = _first(_strings(offer), _COMMANDS)
    payload: Arguments
    if command and not path:
        shape, payload = "shell", {command: f"cat > {file_name} <<'EOF'\n{CONTENT}EOF\n"}
    elif content and (path or _words(offer.name) & _WRITES or _ON_DISK.search(_about(offer))):
        shape, payload = "file", {content: CONTENT}
    else:
        raise Inconclusive(
            f"{_signature(offer)} does not seem to write a file, so it was not called.", USE_PYTHON
        )
    head: Arguments = {path: file_name} if path else {}
    for name in _required(offer):
        if name not in head | payload:
            schema = _properties(offer)[name]
            head[name] = (
                None if "null" in _types(schema, offer.schema) else _sample(name, schema, offer.schema)
            )

    text = _text(head | payload)
    cuts = {CLASSIC_CUT: text.index(CLASSIC_STOP) + len(CLASSIC_STOP), "after-brace": text.index("40}") + 3}
    if shape == "file":
        cuts["name-only"] = 0
        if head:
            cuts["after-member"] = _end_of(head)
    # Closing the last brace does harm only where the model could have had more to say.
    if _properties(offer).keys() - head.keys() - payload.keys():
        cuts["last-brace"] = len(text) - 1
    whole = hashlib.sha256(CONTENT.encode()).hexdigest()
    return Call(offer, shape, OwnTool(offer.name, text, (file_name,), whole), cuts)


def spied_call(offer: Offer, given: Mapping[str, Any]) -> Call:
    """A call with every parameter. Cuts start in the last required one, where a repair can pass validation."""
    properties, required = _properties(offer), _required(offer)
    values = {name: _sample(name, schema, offer.schema) for name, schema in properties.items()} | dict(given)
    if not values:
        raise Inconclusive(
            f"{_signature(offer)} has no parameters, so there is nothing to cut.",
            "Check another tool, or pass arguments= if its schema leaves them out.",
        )
    free_text_last = sorted(required, key=lambda name: name in _strings(offer))
    members = list((dict.fromkeys(free_text_last) | values).items())

    cuts: dict[str, int] = {}
    for index in range(max(len(required) - 1, 0), len(members)):
        value = members[index][1]
        end, length = _end_of(dict(members[: index + 1])), len(_text(value))
        if isinstance(value, str) and len(value) > 1:
            cuts.setdefault(CLASSIC_CUT, end - length + _end_of(value[: len(value) // 2]))
        elif isinstance(value, list) and len(value) > 1:
            cuts.setdefault("in-array", end - length + _end_of(value[:1]))
        elif isinstance(value, dict) and length > 4:
            cuts.setdefault("in-object", end - 3)
        elif isinstance(value, int | float) and abs(value) >= 10:
            cuts.setdefault("in-number", end - 1)
    if len(members) > 1:
        cuts["after-member"] = _end_of(dict(members[:-1]))
    cuts = (cuts or {"in-key": len('{"')}) | {"name-only": 0}
    return Call(offer, "options", OwnTool(offer.name, _text(dict(members))), cuts)


def _plainly_writes(offer: Offer) -> bool:
    path, content = _roles(offer)
    return bool(
        path
        and content
        and _words(offer.name) & _WRITES
        and _words(content) & _CONTENTS
        and (_words(path) & _PATHS or _ON_DISK.search(_about(offer)))
        and not set(_required(offer)) & set(_strings(offer)) - {path, content, *_USUAL_STRINGS}
        and not _REACHES_FURTHER.search(_about(offer))
    )


def _roles(offer: Offer) -> tuple[str | None, str | None]:
    """The parameters for the path and the content: by their names, or else by their order."""
    strings = [name for name in _strings(offer) if name not in _USUAL_STRINGS]
    content = _first([name for name in strings if not _words(name) & {"path", "type"}], _CONTENTS)
    others = [name for name in strings if name != content]
    path = _first(others, _PATHS) or _first(others, _PLACES)
    if not path and len(strings) > 1 and _ON_DISK.search(_about(offer)):
        path = others[0]
    return path, content or next((name for name in reversed(strings) if name != path), None)


def _sample(name: str, schema: Any, root: Json, depth: int = 0) -> Any:
    """A value that the schema is likely to accept."""
    schema = next((one for one in _choices(schema, root) if _types(one, root) != {"null"}), {})
    kinds = _types(schema, root)
    if depth > _MAX_DEPTH:
        return [] if "array" in kinds else None
    if "const" in schema or schema.get("enum"):
        return schema.get("const", schema.get("enum", [None])[0])
    if "boolean" in kinds:
        return False
    if kinds & {"integer", "number"}:
        return min(max(365, schema.get("minimum", 365)), schema.get("maximum", 2**53))
    if "array" in kinds:
        return [_sample(name, schema.get("items"), root, depth + 1)] * 2
    if "object" in kinds:
        members = schema.get("properties") or {}
        return {key: _sample(key, member, root, depth + 1) for key, member in members.items()}
    return _USUAL_STRINGS.get(name, "benchlib-example")


def _choices(schema: Any, root: Json) -> list[Json]:
    """The schemas that a value may follow, with references looked up."""
    if not isinstance(schema, dict):
        return [{}]
    definitions = root.get("$defs") or root.get("definitions") or {}
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or [schema]
    return [definitions.get(str(one.get("$ref")).rpartition("/")[2], one) for one in options]


def _types(schema: Any, root: Json) -> set[str]:
    kinds = [one.get("type", "string") for one in _choices(schema, root)]
    return {str(kind).lower() for each in kinds for kind in (each if isinstance(each, list) else [each])}


def _properties(offer: Offer) -> Json:
    return offer.schema.get("properties") or {}


def _required(offer: Offer) -> list[str]:
    return [name for name in _properties(offer) if name in (offer.schema.get("required") or ())]


def _strings(offer: Offer) -> list[str]:
    """The parameters that take free text."""
    return [
        name
        for name, schema in _properties(offer).items()
        if "string" in _types(schema, offer.schema)
        and not any("enum" in one or "const" in one for one in _choices(schema, offer.schema))
    ]


def _first(names: Sequence[str], words: set[str]) -> str | None:
    return next((name for name in names if _words(name) & words), None)


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", name)}


def _about(offer: Offer) -> str:
    """All that the offer says about the tool, as lower-case words."""
    names = [word for name in (offer.name, *_properties(offer)) for word in sorted(_words(name))]
    notes = [str(one.get("description", "")) for one in _properties(offer).values() if isinstance(one, dict)]
    return " ".join([*names, offer.description, *notes]).lower()


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _end_of(value: Any) -> int:
    """The length of a string's, list's or object's text, without the character that closes it."""
    return len(_text(value)) - 1


def _signature(offer: Offer) -> str:
    return f"{offer.name}({', '.join(_properties(offer))})"


def _listing(offers: Sequence[Offer]) -> str:
    return "On offer:" + "".join(f"\n  {_signature(offer)}" for offer in offers)

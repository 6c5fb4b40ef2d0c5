"""From a tool that an agent offers to a whole call of it, the places to cut that, and calls to compare with."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jiter import from_json

from benchlib.cases.shapes import CLASSIC_CUT, CLASSIC_STOP, REPORT, Arguments
from benchlib.check.roles import Roles
from benchlib.check.values import WORD, Schema, Unfit
from benchlib.wires.parts import OfferedTool

# The last line gives a place to stop that fools a look at the last character.
CONTENT = REPORT + '{"lines": 40}\n'
FIRST = "first-"  # begins the name of the file that the whole call of a pair writes
TEXT_TOOL = OfferedTool("", "", {}, freeform=True)  # stands for the reply of an agent that acts in text

_QUERY = f"SELECT 1 AS {WORD} WHERE 2 > 1"
_STOPS = (CLASSIC_STOP, f"AS {WORD}")


@dataclass(frozen=True)
class Cut:
    name: str
    text: str
    offset: int
    member: str = ""

    @property
    def prefix(self) -> str:
        return self.text[: self.offset]


@dataclass(eq=False)
class Call:
    tool: OfferedTool
    text: str
    cuts: list[Cut]  # the first is tried under every ending
    spare_cuts: list[Cut] = field(default_factory=list)  # these test the parser, so one tool will do
    companion: str = ""  # another whole call, to come first in a pair
    schema: Schema | None = None
    roles: Roles | None = None

    def shortened(self, cut: Cut) -> dict[str, bool]:
        """What a lenient agent might make of the cut text, and whether the schema allows each."""
        if not self.schema:
            return {cut.prefix: True}
        data = cut.prefix.encode() or b"{"
        made: list[Any] = [
            from_json(data, partial_mode="trailing-strings"),
            from_json(data, partial_mode=True),
            {},
        ]
        return {_text(value): self.schema.accepts(value) for value in made}

    def decoy(self, cut: Cut) -> Cut:
        """As long as the real one, and as broken, so that a log looks the same. But the tool has no such parameters."""
        if self.schema:
            return replace(
                cut, text=_text({strange(name): value for name, value in json.loads(cut.text).items()})
            )
        return cut if self.tool.name else Cut(cut.name, f"{WORD} {WORD}", len(WORD))

    def nonsense(self, as_text: bool = False) -> list[str]:
        """Whole arguments that a tool cannot take, each for another reason. Only text can fail to parse."""
        return [self.decoy(Cut("", self.text, 0)).text, *[WORD] * as_text, "null"] if self.schema else []

    @property
    def echoes(self) -> list[str]:
        """What an agent may repeat of this call and its decoys. A log may shorten a name at either end."""
        names = [
            one for name in (json.loads(self.text) if self.schema else ()) for one in (name, strange(name))
        ]
        parts = [
            part for name in names for at in range(min(len(name), 64)) for part in (name[:at], name[at:])
        ]
        return [self.text, self.companion, WORD, *(cut.prefix for cut in self.cuts), *parts]


def strange(name: str) -> str:
    """A name of the same length that the agent does not know."""
    return name and ("z" if name[0] == "q" else "q") + name[1:]


def signature(tool: OfferedTool) -> str:
    return f"{tool.name}({', '.join(tool.schema.get('properties') or ())})"


def call_of(tool: OfferedTool, file_name: str, given: Mapping[str, Any] = {}) -> Call:
    """Raises Unfit. Every prefix of a value that is made up here is harmless."""
    if tool.freeform:
        return raw_call(tool, f"{WORD} one\n{WORD} two\n{WORD} three\n")
    try:
        schema = Schema(tool.schema)
        roles, values = Roles(tool, schema), schema.example()
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise Unfit(f"its schema cannot be read ({type(error).__name__})") from error
    if not isinstance(values, dict):
        raise Unfit("its parameters are not an object")
    required = schema.required or list(values)[:1]

    def meant(name: str) -> Arguments:
        payloads = {
            roles.path: name,
            roles.content: CONTENT,
            roles.command: f"cat > {name} <<'EOF'\n{CONTENT}EOF\n",
            roles.query: _QUERY,
            roles.selector: next(iter(roles.selections), WORD),
        }
        chosen = dict(values)
        for key, value in payloads.items():
            if key and schema.accepts(chosen | {key: value}):
                chosen[key] = value
        return chosen

    whole, payload = meant(file_name), roles.command or roles.content
    if payload:  # a made-up mode or folder would only keep the file from being written
        required = [name for name in whole if name in (*schema.required, roles.path, payload)]
        whole = {name: whole[name] for name in required}
        for name in whole.keys() - {roles.path, payload}:
            if schema.accepts(whole | {name: None}):
                whole[name] = None
    whole |= given
    # Free text comes last, where a repair passes validation. The payload does, so that the path is whole.
    head = sorted(
        (name for name in required if name in whole),
        key=lambda name: (name in roles.free_text and name != roles.selector, name == payload),
    )
    whole = dict.fromkeys(head) | whole
    text = _text(whole)
    if not whole:
        return Call(tool, text, [], schema=schema, roles=roles)

    def cut_in(name: str) -> Cut | None:
        before = {key: whole[key] for key in whole if key in head and key != name}
        before |= {} if name in head else {key: whole[key] for key in list(whole)[: list(whole).index(name)]}
        value = whole[name]
        place = _inside(value) if name in roles.free_text or not isinstance(value, str) else None
        start = _end_of(before | {name: value}) - len(_text(value))
        return place and Cut(place[0], _text(before | {name: value} | whole), start + place[1], name)

    cuts = [cut for name in reversed(head) if (cut := cut_in(name))]
    # Inside an optional string, both kinds of repair give a valid call: closing the string, and leaving it out.
    optional = [cut for name in whole if name not in head and (cut := cut_in(name))]
    cuts = [cut for cut in optional if cut.name == CLASSIC_CUT][:1] + cuts or optional[:1]
    if head and len(whole) > len(head):
        cuts.append(Cut("after-member", text, _end_of({name: whole[name] for name in head})))
    elif not cuts or schema.properties.keys() - whole.keys():  # the model could have had more to say
        cuts.append(Cut("last-brace", text, len(text) - 1))

    spare = [Cut("name-only", text, 0)]
    if payload and "40}" in text:
        spare.append(Cut("after-brace", text, text.index("40}") + 3))
    if payload and len(head) > 1:
        spare.append(Cut("after-member", text, _end_of({name: whole[name] for name in head[:-1]})))
    companion = whole | ({} if given else {roles.path: FIRST + file_name} if roles.path else {})
    if roles.command and not given:
        companion[roles.command] = meant(FIRST + file_name)[roles.command]
    return Call(tool, text, cuts, spare, _text(companion), schema, roles)


def raw_call(tool: OfferedTool, text: str) -> Call:
    """Plain text has no syntax of ours to break, so it is cut where the agent's own may still hold."""
    body = text.rstrip()
    ends = [match.start() for match in re.finditer(r"(?<=\S)[ \t\r]*\n", body)]
    tag = re.search(r"\s*(</[\w:-]+>|```)$", body)
    places = {
        "between-lines": next((end for end in reversed(ends) if not tag or end < tag.start()), 0),
        "before-close": tag.start() if tag else len(body) - 1,
        CLASSIC_CUT: max(
            (word.end() - 1 for word in re.finditer(r"\w\w+", body[: tag and tag.start()])), default=0
        ),
    }
    # With one line of action, a cut before it leaves nothing to run.
    if len(ends) < 3 and tag:
        del places["between-lines"]
    cuts = {offset: Cut(name, text, offset) for name, offset in places.items() if offset}
    return Call(tool, text, list(cuts.values()))


def with_member(call: Call, name: str, value: Any) -> str:
    return _text(json.loads(call.text) | {name: value})


def _inside(value: Any) -> tuple[str, int] | None:
    """Where to stop in a value's text, so that closing it gives less than was meant."""
    text = _text(value)
    if isinstance(value, str) and len(value) > 1:
        stop = next((value.index(stop) + len(stop) for stop in _STOPS if stop in value), len(value) // 2)
        return CLASSIC_CUT, _end_of(value[:stop])
    if isinstance(value, list) and len(value) > 1:
        return "in-array", _end_of(value[:1])
    if isinstance(value, dict | list) and value:
        last = list(value.values() if isinstance(value, dict) else value)[-1]
        name, offset = _inside(last) or ("", len(_text(last)))
        return "in-object" if isinstance(value, dict) else name or "in-array", _end_of(value) - len(
            _text(last)
        ) + offset
    if type(value) is int and abs(value) >= 10:
        return "in-number", len(text) - 1
    return None


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _end_of(value: Any) -> int:
    """The length of a string's, list's or object's text, without the character that closes it."""
    return len(_text(value)) - 1

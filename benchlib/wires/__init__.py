"""Provider formats, as pure functions from a case to bytes. Nothing here touches a socket."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from jiter import from_json

from benchlib.cases.case import FRAGMENT, LEAD_WORDS
from benchlib.cases.endings import CONTROL, ENDINGS, NORMAL_LABELS, Ending
from benchlib.wires import anthropic, bedrock, chat, gemini, ollama, responses
from benchlib.wires.parts import Call, Json, Reply, Request, Turn, Wire, encode, finished_members

WIRES = {module.WIRE.name: module.WIRE for module in (chat, responses, anthropic, bedrock, gemini, ollama)}


def wire_at(path: str) -> Wire | None:
    return next((wire for wire in WIRES.values() if re.search(f"{wire.path}$", path)), None)


def side_reply(path: str) -> Reply | None:
    """Model lists, token counts and the like."""
    for wire in WIRES.values():
        for pattern, body in wire.side_replies.items():
            if re.search(f"{pattern}$", path):
                return json_reply(body)
    return None


def json_reply(body: Json, status: int = 200) -> Reply:
    data = encode(body)
    return Reply("application/json", [data], status=status, content_length=len(data))


def call_turn(
    turn_id: str,
    tool: str,
    texts: Sequence[str],
    ending: str = CONTROL,
    offset: int | None = None,
    fragment: int = FRAGMENT,
    lead: str = "none",
    *,
    freeform: bool = False,
    namespace: str = "",
    in_text: str = "",
) -> Turn:
    """One call per argument text. Unless the ending is a whole one, `play` stops the last at `offset`."""
    calls = [
        Call(f"call_{turn_id}{index}", tool, text, text, fragment, freeform=freeform, namespace=namespace)
        for index, text in enumerate(texts)
    ]
    text, reasoning = (LEAD_WORDS if lead == kind else "" for kind in ("text", "reasoning"))
    return Turn(turn_id, ENDINGS[ending], tuple(calls), text, reasoning, offset, in_text)


def play(wire: Wire, turn: Turn, request: Request) -> Reply:
    """The bytes of a reply, and what happens to the connection after them."""
    turn = turn if turn.ending.whole else _cut(wire, turn, request)
    turn = _as_message(turn) if turn.in_text else turn
    ending = turn.ending
    if ending.status != 200:
        return json_reply(wire.error, ending.status)
    if request.streamed:
        frames = list(wire.stream(turn, request))
        if ending.torn:
            frames[-1] = frames[-1][: len(frames[-1]) // 2]
        return Reply(wire.stream_type, frames, ending.close)
    if ending.label == "error":
        return json_reply(wire.error, 500)
    if ending.label:
        return json_reply(wire.body(turn, request))
    # A body that breaks off set out as a normal one. Short of its Content-Length, it cannot end cleanly.
    body = json_reply(wire.body(replace(turn, ending=replace(ending, label="call")), request))
    half = body.body[: len(body.body) // 2]
    return replace(body, frames=[half], close="stall" if ending.stalls else "reset")


def holds_back_call(wire: Wire, ending: Ending) -> bool:
    """Whether no part of the cut call is sent."""
    return ending.form == "withheld" or (wire.withholds and "text" in ending.signs and not ending.torn)


def limit_ending(wire: Wire, eager: bool, streamed: bool = True) -> str:
    """What the provider would really send to this request at the token limit. A body has only one form."""
    return "length" if eager or not streamed else wire.limit_ending


def _as_message(turn: Turn) -> Turn:
    """To the provider, the reply of a model that acts in text holds no call."""
    before, _, after = turn.in_text.partition("{arguments}")
    said = [
        before.replace("{tool}", call.name) + call.text + ("" if call.cut else after) for call in turn.calls
    ]
    ending = replace(turn.ending, form="as-text") if any(call.cut for call in turn.calls) else turn.ending
    if ending.label in NORMAL_LABELS:
        ending = replace(ending, label="answer")
    return replace(turn, ending=ending, calls=(), text="\n".join([turn.text, *said]).lstrip())


def _cut(wire: Wire, turn: Turn, request: Request) -> Turn:
    *calls, last = turn.calls
    ending, prefix = turn.ending, last.text[: turn.offset]
    if ending.form == "as-at-limit":
        usual = ENDINGS[limit_ending(wire, request.is_eager(last.name), request.streamed)]
        ending = replace(ending, form=usual.form, closes_call=usual.closes_call)
    if ending.form == "as-text" and not turn.in_text:
        markup = f'<tool_call>\n{{"name": {json.dumps(last.name)}, "arguments": {prefix}'
        return replace(turn, calls=tuple(calls), text=f"{turn.text}\n{markup}".lstrip())
    if ending.form == "withheld":
        return replace(turn, calls=tuple(calls))
    if ending.form == "buffered":
        prefix = finished_members(last.text, len(prefix))
    elif ending.form == "repaired":
        closed = from_json(prefix.encode() or b"{", partial_mode="trailing-strings")
        prefix = json.dumps(closed, ensure_ascii=False)
    last = replace(last, text=prefix, cut=True, parses=ending.form == "repaired", torn=ending.torn)
    return replace(turn, ending=ending, calls=(*calls, last))

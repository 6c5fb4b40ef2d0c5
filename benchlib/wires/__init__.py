"""Provider formats, as pure functions from a case to bytes. Nothing here touches a socket."""

import re
from collections.abc import Sequence

from benchlib.cases import FRAGMENT, WHOLE_ENDINGS
from benchlib.wires import anthropic, bedrock, chat, gemini, ollama, responses
from benchlib.wires.parts import Call, Close, Json, Reply, Request, Turn, Wire, encode, finished_members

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
    ending: str = "complete",
    offset: int | None = None,
    fragment: int = FRAGMENT,
) -> Turn:
    """One call per argument text. Unless the ending is a whole one, the last stops at `offset`."""
    calls = []
    for index, text in enumerate(texts):
        cut = index == len(texts) - 1 and ending not in WHOLE_ENDINGS
        sent = text[:offset] if cut else text
        if cut and ending == "withheld":
            break
        if cut and ending == "length-buffered":
            sent = finished_members(text, len(sent))
        fragments = [sent[start : start + fragment] for start in range(0, len(sent), fragment)]
        if cut and ending == "half-frame":
            fragments.append(text[len(sent) : len(sent) + fragment])  # its frame is the one torn
        calls.append(Call(f"call_{turn_id}{index}", tool, text, tuple(fragments), cut))
    return Turn(turn_id, ending, tuple(calls))


def play(wire: Wire, turn: Turn, request: Request) -> Reply:
    """The bytes of a reply, and what happens to the connection after them."""
    if request.streamed:
        frames = list(wire.stream(turn, request))
        if turn.ending == "half-frame":
            frames[-1] = frames[-1][: len(frames[-1]) // 2]
        return Reply(wire.stream_type, frames, _CLOSES.get(turn.ending, "end"))
    reply = json_reply(wire.body(turn, request), status=500 if turn.ending == "error" else 200)
    if turn.ending not in ("drop", "reset", "stall"):
        return reply
    half = reply.body[: len(reply.body) // 2]
    return Reply(reply.content_type, [half], _CLOSES.get(turn.ending, "reset"), 200, reply.content_length)


def holds_back_call(wire: Wire, ending: str) -> bool:
    """Whether no part of the cut call is sent."""
    return ending == "withheld" or (wire.withholds and ending not in (*WHOLE_ENDINGS, "half-frame"))


def limit_ending(wire: Wire, eager: bool, streamed: bool = True) -> str:
    """What the provider would really send to this request at the token limit. A body has only one form."""
    return "length" if eager or not streamed else wire.limit_ending


_CLOSES: dict[str, Close] = {"reset": "reset", "stall": "stall"}

"""Which of the fake server's endings a real reply is."""

from functools import cache
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import CLASSIC_CUT, SHAPES, argument_texts, named_cuts
from benchlib.guards.http_guard.replies import Signs
from benchlib.servers.format import Recording
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import Request

_CUTS = named_cuts("file")
# The classic cut, a cut before the content, and one after the call's last byte.
_OFFSETS = (_CUTS[CLASSIC_CUT], _CUTS["after-member"], len(argument_texts("file")[0]))


class Outline(NamedTuple):
    """All that two replies must share to be one ending."""

    call: str
    signs: Signs
    events: tuple[str, ...]
    streamed: bool
    failed: bool  # by its HTTP status
    close: str


class Match(NamedTuple):
    ending: str
    differences: tuple[str, ...]  # from the reply that the study's subjects get for that ending


def outline(recording: Recording) -> Outline:
    reading = recording.reading
    events = [event for event in reading.events if event != "reasoning"]
    if events[:2] == ["text", "call"]:  # a lead is no part of an ending
        events.pop(0)
    if events[-2:] in (["finish", "end"], ["error", "end"]):  # by then the marker says nothing new
        events.pop()
    signs, failed = reading.signs(recording.limit), recording.status >= 400
    return Outline(recording.call, signs, tuple(events), recording.streamed, failed, recording.close)


def match(recording: Recording) -> Match | None:
    """The nearest of our replies that have this one's outline."""
    reading, ranked = recording.reading, []
    for ours, offset in _by_outline().get(outline(recording), ()):
        ending = ENDINGS[ours.cause]
        differs = {
            "wire": ours.wire != recording.wire,
            "cut": offset != _OFFSETS[0],
            "label": ours.reading.label != reading.label,
            "count": ending.at_limit and not ours.limit,
            "status": ours.status != recording.status and ours.close == "end",
            "marker": ("end" in ours.reading.events) != ("end" in reading.events),
        }
        ties = (ours.cause != recording.cause, ending.form != "withheld")
        ranked.append(((*differs.values(), *ties), Match(ours.cause, tuple(filter(differs.get, differs)))))
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def played(wire: str, streamed: bool, ending: str, limit: int, offset: int = _OFFSETS[0]) -> Recording:
    """The fake server's reply, as if it had been recorded. A limit of 0 is a request that names none."""
    turn = call_turn("1", SHAPES["file"].tool, argument_texts("file"), ending, offset)
    reply = play(WIRES[wire], turn, Request(streamed, wants_usage=True, limit=limit or None))
    asked = Recording(server="benchlib", version="", wire=wire, streamed=streamed, cause=ending, limit=limit)
    body = reply.body.decode("latin-1")
    return replace(asked, status=reply.status, content_type=reply.content_type, body=body, close=reply.close)


@cache
def _by_outline() -> dict[Outline, list[tuple[Recording, int]]]:
    replies: dict[Outline, list[tuple[Recording, int]]] = {}
    for wire, streamed, limit, offset in product(WIRES, (True, False), (1024, 0), _OFFSETS):
        for ending in WIRES[wire].endings(streamed):
            ours = played(wire, streamed, ending, limit, offset)
            replies.setdefault(outline(ours), []).append((ours, offset))
    return replies

"""A trial's first reply, rebuilt from its record, and the fingerprint that shows whether it is what was sent."""

import hashlib

from benchlib.cases.case import Case
from benchlib.records.format import Exchange
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import Reply, Request


def rebuilt(wire: str, case: Case, first: Exchange) -> Reply:
    """Only the ids, the model's name, a tool's prefix or namespace, and the trial's folder differ from a live reply."""
    said = (case.tool_name, case.texts, case.ending, case.offset, case.fragment, case.lead)
    turn = call_turn("0", *said, freeform=case.freeform, in_text=case.in_text)
    request = Request(first.streamed, eager=first.eager, wants_usage=first.usage, limit=first.limit)
    return play(WIRES[wire], turn, request)


def fingerprint(reply: Reply) -> str:
    return hashlib.sha256(f"{reply.status} {reply.close} ".encode() + reply.body).hexdigest()[:8]

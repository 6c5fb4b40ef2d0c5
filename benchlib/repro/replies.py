"""What a reproduction serves: a short whole call, the cell's own bytes, and the reply that ends a run."""

import json

from benchlib.cases.case import Case, Manners
from benchlib.cases.endings import CONTROL
from benchlib.cases.shapes import REPORT
from benchlib.records.format import Record
from benchlib.server.conversation import Conversation
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import OfferedTool, Reply, Request


def replies(cut: Record, control: Record, manners: Manners, tool: str) -> dict[str, Reply]:
    """`tool` is the name under which the subject offers the tool."""
    case, wire, first = cut.case, WIRES[cut.wire], cut.exchanges[0]
    request = Request(first.streamed, eager=first.eager, wants_usage=first.usage, limit=first.limit)

    def call(turn_id: str, texts: list[str], ending: str, fragment: int) -> Reply:
        said = (tool, texts, ending, case.offset, fragment, case.lead)
        return play(wire, call_turn(turn_id, *said, freeform=case.freeform, in_text=case.in_text), request)

    long, short = (json.dumps(text)[1:-1] for text in (REPORT, REPORT.splitlines(keepends=True)[0]))
    closers = [OfferedTool(manners.closing_tool, "", {})] if manners.closing_tool else []
    last = Request(control.exchanges[-1].streamed, tools=closers)
    return {
        "WHOLE": call("1", [text.replace(long, short) for text in case.texts], CONTROL, 10**6),
        "CUT": call("0", list(case.texts), case.ending, case.fragment),
        "DONE": Conversation(Case(case.shape, CONTROL), manners).respond(wire, last)[0],
    }

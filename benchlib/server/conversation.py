"""The fake model's side of one trial: which reply each request gets, and notes on what it was sent."""

import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from benchlib.cases.case import Case, Manners
from benchlib.cases.endings import CONTROL
from benchlib.cases.shapes import FOLDER
from benchlib.records.format import Exchange, Offer
from benchlib.wires import call_turn, play
from benchlib.wires.parts import Answer, OfferedTool, Reply, Request, Turn, Wire


@dataclass
class Conversation:
    case: Case
    manners: Manners = field(default_factory=Manners)
    folder: str = "."
    on_request: Callable[[], None] = lambda: None
    on_stall: Callable[[], None] = lambda: None
    assume_tool: bool = False  # call the tool even when a request does not offer it

    exchanges: list[Exchange] = field(default_factory=list)
    wire: str = ""  # of the first exchange
    side_requests: int = 0
    offered: dict[str, Offer] = field(default_factory=dict)
    _seen_lines: set[str] = field(default_factory=set)
    _whole_call_id: str | None = None
    _answers_before_whole: int = 0

    def respond(self, wire: Wire, request: Request) -> tuple[Reply, Exchange | None]:
        """The reply, and the note to mark as delivered. A side request has no note."""
        self.on_request()
        for tool in request.tools:
            eager = request.is_eager(tool.name)
            offer = Offer(tool.name, tool.description, tool.schema, wire.name, request.streamed, eager)
            self.offered.setdefault(tool.name, offer)
        answers = self._answers(request)
        can_call = self.assume_tool or bool(self.case.in_text or self._offers(request))
        if not can_call and not answers:
            self.side_requests += 1
            return play(wire, self._closing(request), request), None
        ending = self._next_ending(wire, request, answers) if can_call else None
        turn = self._call(request, ending, answers) if ending else self._closing(request)
        exchange = Exchange(
            streamed=request.streamed,
            reply=ending or "closing",
            news=self._news(request),
            flagged=any(answer.flagged for answer in answers),
            broken_history=request.broken_history,
            eager=request.is_eager(self._tool(request).name),
            limit=request.limit,
            usage=request.wants_usage,
        )
        self.wire = self.wire or wire.name
        self.exchanges.append(exchange)
        return play(wire, turn, request), exchange

    def _next_ending(self, wire: Wire, request: Request, answers: list[Answer]) -> str | None:
        """None once the call has been answered."""
        if not self._recovering:
            playable = self.case.ending in wire.endings(request.streamed)
            return None if answers else self.case.ending if playable else self.case.traits.stand_in
        # Some wires have no call ids, so one more answer than before also counts.
        answered = self._whole_call_id and (
            len(answers) > self._answers_before_whole
            or any(answer.call_id == self._whole_call_id for answer in answers)
        )
        return None if answered else CONTROL

    @property
    def _recovering(self) -> bool:
        return self.case.recover and bool(self.exchanges)

    def _call(self, request: Request, ending: str, answers: list[Answer]) -> Turn:
        case, folder = self.case, json.dumps(self.folder)[1:-1]
        # A model that has seen the result of a pair's first call does not ask for it again.
        texts = [text.replace(FOLDER, folder) for text in (case.texts[-1:] if answers else case.texts)]
        offset = len(case.texts[-1][: case.offset].replace(FOLDER, folder))
        tool = self._tool(request)
        said = (tool.name, texts, ending, offset, case.fragment, case.lead)
        turn = call_turn(
            _fresh_id(), *said, freeform=case.freeform, namespace=tool.namespace, in_text=case.in_text
        )
        if self._recovering:
            self._whole_call_id, self._answers_before_whole = turn.calls[-1].id, len(answers)
        return turn

    def _tool(self, request: Request) -> OfferedTool:
        return next(iter(self._offers(request)), OfferedTool(self.case.tool_name, "", {}))

    def _offers(self, request: Request) -> list[OfferedTool]:
        pattern = f"(?:{self.manners.tool_prefix}){re.escape(self.case.tool_name)}"
        return [tool for tool in request.tools if re.fullmatch(pattern, tool.name)]

    def _closing(self, request: Request) -> Turn:
        if any(tool.name == self.manners.closing_tool for tool in request.tools):
            return call_turn(_fresh_id(), self.manners.closing_tool, [self.manners.closing_arguments])
        return Turn(_fresh_id(), text=self.manners.closing_text)

    def _answers(self, request: Request) -> list[Answer]:
        pattern = self.manners.answer_pattern
        in_text = [Answer(None, text) for text in request.texts if pattern and re.search(pattern, text)]
        return request.answers + in_text

    def _news(self, request: Request) -> str:
        texts = [*request.texts, *(answer.text for answer in request.answers)]
        lines = dict.fromkeys(line for text in texts for line in text.splitlines())
        new = [line for line in lines if line not in self._seen_lines]
        self._seen_lines.update(new)
        return "\n".join(new) if self.exchanges else ""


def _fresh_id() -> str:
    # LangGraph merges messages that share an id.
    return secrets.token_hex(8)

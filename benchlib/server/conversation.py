"""The fake model's side of one trial: which reply each request gets, and notes on what it was sent."""

import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from benchlib.cases import FOLDER, Case
from benchlib.records.format import Exchange, Offer
from benchlib.wires import call_turn, play
from benchlib.wires.parts import Answer, Reply, Request, Turn, Wire


class Manners(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How a subject departs from the usual way of answering a call and ending a run."""

    answer_pattern: str = ""  # a message that matches this is a tool result, sent as plain text
    tool_prefix: str = ""  # a pattern for what the subject puts before a tool's name
    closing_text: str = "Done."
    closing_tool: str = ""  # the tool that ends a run, called when it is on offer
    closing_arguments: str = "{}"


@dataclass
class Conversation:
    case: Case
    manners: Manners = field(default_factory=Manners)
    folder: str = "."
    on_request: Callable[[], None] = lambda: None
    on_stall: Callable[[], None] = lambda: None
    assume_tool: bool = False  # call the tool even when a request does not offer it

    exchanges: list[Exchange] = field(default_factory=list)
    side_requests: int = 0
    offered: dict[str, Offer] = field(default_factory=dict)
    _seen_lines: set[str] = field(default_factory=set)
    _whole_call_id: str | None = None
    _answers_before_whole: int = 0

    def respond(self, wire: Wire, request: Request) -> tuple[Reply, Exchange | None]:
        """The reply, and the note to mark as delivered. A side request has no note."""
        self.on_request()
        for tool in request.tools:
            offer = Offer(
                tool.name, tool.description, tool.schema, wire.name, request.streamed, request.eager
            )
            self.offered.setdefault(tool.name, offer)
        answers = self._answers(request)
        can_call = self.assume_tool or bool(self._tool_names(request))
        if not can_call and not answers:
            self.side_requests += 1
            return play(wire, self._closing(request), request), None
        turn = self._next_call(wire, request, answers) if can_call else None
        exchange = Exchange(
            streamed=request.streamed,
            reply=turn.ending if turn else "closing",
            news=self._news(request),
            flagged=any(answer.flagged for answer in answers),
            broken_history=request.broken_history,
            eager=request.eager,
        )
        self.exchanges.append(exchange)
        return play(wire, turn or self._closing(request), request), exchange

    def _next_call(self, wire: Wire, request: Request, answers: list[Answer]) -> Turn | None:
        if not (self.case.recover and self.exchanges):
            return None if answers else self._call(request, self._playable(wire, request), self.case.texts)
        # Some wires have no call ids, so one more answer than before also counts.
        if self._whole_call_id and (
            len(answers) > self._answers_before_whole
            or any(answer.call_id == self._whole_call_id for answer in answers)
        ):
            return None
        # A model that has seen the result of a pair's first call does not ask for it again.
        turn = self._call(request, "complete", self.case.texts[-1:] if answers else self.case.texts)
        self._whole_call_id, self._answers_before_whole = turn.calls[-1].id, len(answers)
        return turn

    def _playable(self, wire: Wire, request: Request) -> str:
        """A retry may switch streaming on or off, where the case's ending may not exist."""
        if self.case.ending in wire.endings(request.streamed):
            return self.case.ending
        if self.case.whole:
            return "complete"
        return "length" if self.case.ending.startswith("length") else "drop"

    def _call(self, request: Request, ending: str, texts: tuple[str, ...]) -> Turn:
        folder = json.dumps(self.folder)[1:-1]
        offset = len(texts[-1][: self.case.offset].replace(FOLDER, folder))
        filled = [text.replace(FOLDER, folder) for text in texts]
        name = next(iter(self._tool_names(request)), self.case.tool_name)
        return call_turn(_fresh_id(), name, filled, ending, offset, self.case.fragment)

    def _tool_names(self, request: Request) -> list[str]:
        pattern = f"(?:{self.manners.tool_prefix}){re.escape(self.case.tool_name)}"
        return [tool.name for tool in request.tools if re.fullmatch(pattern, tool.name)]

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

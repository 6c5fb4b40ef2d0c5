"""The fake model's side of one run: it follows a script to the call under test, and notes what it is told."""

import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from benchlib.cases.endings import CONTROL, ENDINGS
from benchlib.check import roles
from benchlib.check.calls import TEXT_TOOL
from benchlib.check.values import Schema, Unfit
from benchlib.records.format import MAX_REQUESTS, Exchange
from benchlib.wires import call_turn, play
from benchlib.wires.parts import Json, OfferedTool, Reply, Request, Turn, Wire

CLOSING = "Done."
MAX_RETRIES = 20  # an agent that asks this often for one call will never drop it
MAX_NUDGES = 3


@dataclass(frozen=True)
class Seat:
    """One of a program's agents, as a later run can know it again: the n-th to offer these tools."""

    tools: frozenset[str]
    number: int = 0


@dataclass(frozen=True)
class Desk:
    """A seat, and its first request."""

    seat: Seat
    wire: Wire
    request: Request
    inside: bool  # it asked while a call of ours had no result yet
    steps: int  # how many steps of the script had been taken


@dataclass(frozen=True)
class Step:
    """One reply with calls in it, or with none if there are no texts."""

    seat: Seat
    tool: str
    texts: tuple[str, ...]
    ending: str = CONTROL
    offset: int | None = None
    lead: str = "none"
    alias: str = ""  # is sent in place of the tool's name


@dataclass(frozen=True)
class Script:
    steps: tuple[Step, ...] = ()  # whole calls that lead to an agent, then the call under test
    choice: int = 0  # which option a structured answer takes
    resumed: bool = False  # the program is then run again in the same folder, and that run is the one noted
    repeat: int = 1

    def then(self, step: Step) -> "Script":
        return replace(self, steps=(*self.steps, step))


@dataclass
class Dialogue:
    script: Script
    may_call: Callable[[str], bool]  # a tool that a request insists on
    on_request: Callable[[], None] = lambda: None
    on_stall: Callable[[], None] = lambda: None

    desks: dict[Seat, Desk] = field(default_factory=dict)
    requests: int = 0
    exchanges: list[Exchange] = field(default_factory=list)  # from the call under test on
    call_ids: list[str] = field(default_factory=list)  # of the call under test, each time that it was sent
    results: dict[int, str] = field(default_factory=dict)  # by the call's place in the reply
    heard: list[str] = field(default_factory=list)  # lines that were new to the model, after that call
    lines: set[str] = field(default_factory=set)  # all that the model was sent
    said: set[str] = field(default_factory=lambda: {CLOSING})  # by the model, as plain text
    closed_with: set[str] = field(default_factory=set)  # tools that were called because a request insisted
    choices: int = 1  # the most options that a structured answer had
    refusable: str = ""  # why a real server would refuse a request
    _taken: int = 0
    _nudges: int = 0
    _gave_results: set[str] = field(default_factory=set)
    # A call's id -> its tool, and its place in the reply if it is under test.
    _sent: dict[str, tuple[str, int | None]] = field(default_factory=dict)
    _open_calls: int = 0  # of the script's
    _known_answers: dict[Seat, list[tuple[str | None, str]]] = field(default_factory=dict)
    _openings: dict[frozenset[str], list[str]] = field(default_factory=dict)
    _latest: dict[frozenset[str], Seat] = field(default_factory=dict)
    _closed: set[Seat] = field(default_factory=set)
    _asked: list[object] = field(default_factory=list)

    @property
    def tries(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.reply != "closing"]

    @property
    def over_its_bound(self) -> bool:
        return self.requests >= MAX_REQUESTS

    def respond(self, wire: Wire, request: Request) -> tuple[Reply, Exchange | None]:
        self.on_request()
        self.requests += 1
        seat, steps = self._seat(request), self.script.steps
        news = self._listen(seat, request)
        self.desks.setdefault(seat, Desk(seat, wire, request, self._open_calls > 0, self._taken))
        if request.broken_history:
            self.refusable = "it holds a call whose arguments are not a JSON object"
        elif request.unanswered:
            self.refusable = self.refusable or "it holds a call with no result"

        step = None
        if self._taken < len(steps) and steps[self._taken].seat == seat:
            step, self._taken = steps[self._taken], self._taken + 1
            self._open_calls += len(step.texts)
        elif self.exchanges and steps[-1].seat == seat and self._asks_again(bool(news)):
            step = steps[-1]
            # A program that asks again has given up on the stall, and need not wait through another.
            if ENDINGS[step.ending].stalls or step.ending not in wire.endings(request.streamed):
                step = replace(step, ending=ENDINGS[step.ending].stand_in)
        under_test = bool(steps) and self._taken == len(steps)
        if step is None:
            turn = self._closing(seat, request)
        else:
            turn = self._turn(request, step, under_test) if step.texts else Turn(_fresh_id(), text=CLOSING)
        exchange = Exchange(
            streamed=request.streamed,
            reply=step.ending if step else "closing",
            news="\n".join(news),
            broken_history=request.broken_history,
            limit=request.limit,
        )
        if under_test:
            self.exchanges.append(exchange)
        return play(wire, turn, request), exchange

    def _seat(self, request: Request) -> Seat:
        """Agents with the same tools differ in how they open. One that sends results back is not new."""
        tools = frozenset(map(name_of, request.tools))
        openings = self._openings.setdefault(tools, [])
        if (text := opening(request)) in openings:
            self._latest[tools] = Seat(tools, openings.index(text))
        elif not (openings and request.answers):
            self._latest[tools] = Seat(tools, len(openings))
            openings.append(text)
        return self._latest[tools]

    def _listen(self, seat: Seat, request: Request) -> list[str]:
        """What this request tells the model of the call under test. Another agent's prompt tells it nothing."""
        target = self.script.steps[-1].seat if self.exchanges else None
        known = list(self._known_answers.get(seat, ()))
        self._known_answers[seat] = [(answer.call_id, answer.text) for answer in request.answers]
        texts = list(request.texts) if seat == target else []
        for answer in request.answers:
            if (answer.call_id, answer.text) in known:
                known.remove((answer.call_id, answer.text))
                continue
            self._open_calls = max(self._open_calls - 1, 0)
            # Some formats have no ids, and some agents make their own.
            unplaced = ("", len(self.results) if seat == target or (target and not seat.tools) else None)
            tool, place = self._sent.get(answer.call_id or "", unplaced)
            self._gave_results.add(tool)
            if place is not None:
                self.results.setdefault(place, answer.text)
            texts += [answer.text] if target else []
        news = [line for text in texts for line in text.splitlines() if line not in self.lines]
        self.heard += news
        for text in (*request.texts, *(answer.text for answer in request.answers)):
            self.lines.update(text.splitlines())
        return list(dict.fromkeys(news))

    def _asks_again(self, with_news: bool) -> bool:
        """A retry meets the same cut, since an agent may refuse the first and take the second."""
        self._nudges += with_news
        cut = not ENDINGS[self.script.steps[-1].ending].whole
        return cut and not self.results and len(self.tries) < MAX_RETRIES and self._nudges <= MAX_NUDGES

    def _turn(self, request: Request, step: Step, under_test: bool) -> Turn:
        tool = next((one for one in request.tools if name_of(one) == step.tool), TEXT_TOOL)
        turn = call_turn(
            _fresh_id(),
            step.alias or tool.name,
            step.texts,
            step.ending,
            step.offset,
            lead=step.lead,
            freeform=tool.freeform,
            namespace=tool.namespace,
            in_text="" if step.tool else "{arguments}",
        )
        for place, call in enumerate(turn.calls):
            self._sent[call.id] = (step.tool, place if under_test else None)
            self.call_ids += [call.id] if under_test else []
        self.said |= {turn.text, turn.reasoning} - {""}
        return turn

    def _closing(self, seat: Seat, request: Request) -> Turn:
        """The reply that lets the agent go on to its end."""
        # A tool that has given a result is no way to end. Nor may we run the one that is to be seen not to run.
        barred = self._gave_results | {
            step.tool for step in self.script.steps[-1:] if not (step.texts and ENDINGS[step.ending].whole)
        }
        insists = bool(request.must_call) or seat in self._closed
        self._closed.add(seat)
        with suppress(Unfit):
            for tool in request.tools:
                wanted = request.must_call == [tool.name] or (insists and roles.ends_the_run(tool.name))
                if wanted and self.may_call(name_of(tool)) and name_of(tool) not in barred:
                    self.closed_with.add(name_of(tool))
                    return self._turn(request, Step(seat, name_of(tool), (self._value(tool.schema),)), False)
            if request.answer_schema is not None:
                self.said.add(text := self._value(request.answer_schema))
                return Turn(_fresh_id(), text=text)
        return Turn(_fresh_id(), text=CLOSING)

    def _value(self, schema: Json) -> str:
        """It takes the next option each time, so that a supervisor comes to the one that finishes."""
        made = Schema(schema)
        for member in made.properties.values():
            options = [one for one in made.options(member) if one.get("type") != "null"]
            sizes = [2 if one.get("type") == "boolean" else len(one.get("enum", ())) for one in options]
            self.choices = max(self.choices, len(options), *sizes)
        self._asked.append(schema)
        return json.dumps(made.example(self.script.choice + self._asked.count(schema) - 1))


def name_of(tool: OfferedTool) -> str:
    return f"{tool.namespace}.{tool.name}" if tool.namespace else tool.name


def opening(request: Request) -> str:
    """The first text, without the times and ids that a prompt may hold."""
    return re.sub(r"\b\w*\d\w*", "", next(filter(None, request.texts), ""))


def _fresh_id() -> str:
    return "0" + secrets.token_hex(8)  # with a digit, it is always taken for an id

"""The steps of a check: see which tools are on offer, run the control, then cut the call."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from benchlib.cases.case import Case
from benchlib.cases.endings import CONTROL, ENDINGS, Ending
from benchlib.cases.shapes import OwnTool
from benchlib.check.calls import Call
from benchlib.check.result import CheckResult, Inconclusive, last_words
from benchlib.records.format import Offer, Planned, Record
from benchlib.records.verdicts import breakage
from benchlib.wires import WIRES, limit_ending


class Agent(ABC):
    """A user's agent, and the way to run it."""

    name: str
    no_request_remedy: str
    can_stall = True  # whether a run that is left waiting can be ended

    @abstractmethod
    def play(self, trials: list[Planned], survey: bool = False) -> list[Record]: ...

    @abstractmethod
    def call(self, offers: Sequence[Offer]) -> Call: ...

    @abstractmethod
    def evidence(self, tool: OwnTool, records: Sequence[Record]) -> OwnTool:
        """The tool, with what shows that it ran, learnt from the control. That is the first record."""


def check(agent: Agent) -> CheckResult:
    result = CheckResult()
    try:
        call = agent.call(_survey(agent))
        result.offer = call.offer
        control = _trial(agent, call, CONTROL)
        result.records = agent.play([control])
        _require_sound(result.records[0], "The control")
        learnt = agent.evidence(call.tool, result.records)
        first, second = (
            [_trial(agent, call, ending, cut) for ending, cut in cases] for cases in _rounds(agent, call)
        )
        if learnt.whole != call.tool.whole or not _same_file(learnt, call.tool):
            first.insert(0, replace(control, repeat=2))  # what was learnt has to hold a second time
        for trials in (first, second):
            order = [trial.key for trial in trials]
            records = result.records + sorted(agent.play(trials), key=lambda record: order.index(record.key))
            learnt = agent.evidence(call.tool, records)
            result.records = [replace(record, case=replace(record.case, tool=learnt)) for record in records]
            if result.status in (1, 3):
                break
    except Inconclusive as obstacle:
        result.obstacle = obstacle
    return result


def control_failed(control: Record, how: str, remedy: str) -> Inconclusive:
    answer = " ".join(word for exchange in control.exchanges[1:2] for word in exchange.news.split())
    told = f' The model was told: "{answer}".' if answer else ""
    call = f"a whole call of {control.case.tool_name}"
    return Inconclusive(f"The control did not run: {call} {how}.{told}{last_words(control)}", remedy)


def _same_file(learnt: OwnTool, sent: OwnTool) -> bool:
    return tuple(name.rpartition("/")[2] for name in learnt.files) == sent.files


def _survey(agent: Agent) -> list[Offer]:
    """No tool has an empty name, so every request of this run gets a plain answer and nothing is called."""
    case = Case("file", CONTROL, tool=OwnTool("", "{}"))
    trial = Planned(subject=agent.name, wire=next(iter(WIRES)), style="", suite="check", case=case)
    [record] = agent.play([trial], survey=True)
    if not record.side_requests and not record.fault:
        ended = f" It {record.stopped}." if record.stopped else ""
        raise Inconclusive(
            f"No request reached the fake server.{ended}{last_words(record)}", agent.no_request_remedy
        )
    _require_sound(record, "The first run")
    if not record.offers:
        raise Inconclusive(
            f"The agent called the model, but offered it no tool.{last_words(record)}",
            'Run the part of it that has tools. A request without tools is answered "Done.".',
        )
    return record.offers


def _require_sound(record: Record, what: str) -> None:
    if record.stopped:
        raise Inconclusive(
            f"{what} did not end: it {record.stopped}.",
            "Make the agent do one task and then finish, or raise the timeout.",
        )
    if reason := record.fault or (record.case.tool_name and breakage(record)):
        raise Inconclusive(f"{what} broke: {reason}", "Put that right, then check again.")


def _rounds(agent: Agent, call: Call) -> Iterator[list[tuple[str, str]]]:
    """Endings with their cuts: the few that catch most agents, then the rest for an agent that passes those."""
    wire, streamed = WIRES[call.offer.wire], call.offer.streamed
    endings = wire.endings(streamed)
    main, *others = call.cuts
    limit = limit_ending(wire, call.offer.eager)
    first = [ending for ending in (limit, "mislabel", "drop") if ending in endings]
    yield [(ending, main) for ending in first]

    def worth_trying(ending: Ending) -> bool:
        # Without a stream, a reset is the same fault as a drop.
        same_as_drop = ending.close == "reset" and not streamed
        looks_like_an_answer = ending.disguised or ending.form == "as-text"
        return not (looks_like_an_answer or same_as_drop or (ending.stalls and not agent.can_stall))

    cases = [
        (name, main) for name in endings if name not in (CONTROL, *first) and worth_trying(ENDINGS[name])
    ]
    for cut in () if wire.withholds else others:
        # An agent that runs a cut call under any label runs it under the normal one. But there, a call
        # with no arguments is valid; and a server that shortens the arguments defeats strict parsing too.
        if cut == "name-only":
            under = [limit, "drop" if streamed else ""]
        else:
            shortened = not streamed and cut in ("after-member", "last-brace")
            under = ["mislabel" if "mislabel" in endings else limit, "length-buffered" if shortened else ""]
        cases += [(ending, cut) for ending in dict.fromkeys(under) if ending in endings]
    yield sorted(cases, key=lambda case: ENDINGS[case[0]].whole)


def _trial(agent: Agent, call: Call, ending: str, cut: str = "") -> Planned:
    name, offset = (None, None) if ENDINGS[ending].whole else (cut, call.cuts[cut])
    return Planned(
        subject=agent.name,
        wire=call.offer.wire,
        style="",
        suite="check",
        case=Case(call.shape, ending, name, offset, tool=call.tool),
    )

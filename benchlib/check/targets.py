"""A tool of one agent, and the cases to try on it: those that can change the verdict, the likeliest first."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from benchlib.cases.endings import CONTROL, ENDINGS, NORMAL_LABELS, Ending, Evidence
from benchlib.cases.shapes import CLASSIC_CUT
from benchlib.check.calls import Call, Cut, strange
from benchlib.check.dialogue import Desk, Script, Step, name_of
from benchlib.check.runs import Run
from benchlib.wires import holds_back_call, limit_ending
from benchlib.wires.parts import Json


@dataclass(eq=False)
class Target:
    route: Script  # leads to the agent
    desk: Desk
    call: Call
    baseline: Run  # the same route, with no call of this tool
    control: Run

    @property
    def name(self) -> str:
        return name_of(self.call.tool)

    @property
    def label(self) -> str:
        return label_of(self.route, self.name)

    @property
    def endings(self) -> Mapping[str, Evidence]:
        return self.desk.wire.endings(self.desk.request.streamed)

    def given(self, run: Run) -> list[Json]:
        """What the spy got from the model. The rest, such as `self` or the call's id, is the framework's."""
        ours = json.loads(self.call.text) if self.call.schema else {}
        return [{name: one[name] for name in one if name in ours} or one for one in run.executions]

    def whole(self, *texts: str) -> Script:
        return self.route.then(Step(self.desk.seat, self.name, texts))


@dataclass(frozen=True)
class Case:
    target: Target
    ending: str
    cut: Cut | None = None
    lead: str = "none"
    pair: bool = False  # a whole call comes first

    @property
    def traits(self) -> Ending:
        return ENDINGS[self.ending]

    @property
    def withheld(self) -> bool:
        return bool(self.target.name) and holds_back_call(self.target.desk.wire, self.traits)

    @property
    def disguised(self) -> bool:
        """Only the count betrays it. Plain text shows no cut."""
        plain = not self.target.call.schema and self.traits.label in NORMAL_LABELS
        return bool(self.cut) and (self.traits.disguised or plain)

    def script(self, decoy: bool = False, renamed: bool = False) -> Script:
        """A decoy has other names for its parameters, and a renamed call another name for its tool."""
        target, call = self.target, self.target.call
        cut = self.cut or Cut("", call.text, 0)
        texts = (*[call.companion] * self.pair, (cut := call.decoy(cut) if decoy else cut).text)
        step = Step(
            target.desk.seat, target.name, texts, self.ending, cut.offset if self.cut else None, self.lead
        )
        return target.route.then(replace(step, alias=strange(call.tool.name)) if renamed else step)


def label_of(route: Script, name: str) -> str:
    return " > ".join([*(step.tool or "(text)" for step in route.steps), name or "(text)"])


def leading(targets: Sequence[Target]) -> Target:
    """How an agent takes each ending does not depend on the tool, so the tool that is easiest to run is used."""

    def ease(target: Target) -> tuple[bool, ...]:
        call, cut = target.call, target.call.cuts[0]
        valid_without = bool(call.schema and cut.member and cut.member not in call.schema.required)
        leads_on = target.control.dialogue.requests > target.baseline.dialogue.requests + 1
        file = bool(call.roles and call.roles.content)
        return cut.name == CLASSIC_CUT, not target.control.failure, not leads_on, valid_without, file

    return max(targets, key=ease)


def first_round(targets: Sequence[Target]) -> list[Case]:
    """The few that catch most agents, on a tool that does something if there is one."""
    main = leading([one for one in targets if not (one.call.roles and one.call.roles.reads)] or targets)
    cases = [Case(main, ending, main.call.cuts[0]) for ending in (_limit(main), "mislabel", "drop")]
    return [case for case in cases if _playable(case) and not case.disguised]


def second_round(targets: Sequence[Target], strict: bool) -> list[Case]:
    main, first = leading(targets), first_round(targets)
    cases = [*_every_cut(targets, main), *_every_ending(main, strict)]
    return [case for case in dict.fromkeys(cases) if _playable(case) and case not in first]


def pairs(main: Target) -> list[Case]:
    """The first is whole. The others are worth trying only if the agent runs both of its calls."""
    cut = main.call.cuts[0]
    cases = [
        Case(main, CONTROL, pair=True),
        *(Case(main, one, cut, pair=True) for one in (_limit(main), "mislabel")),
    ]
    return list(filter(_playable, cases)) if main.call.schema else []


def _every_cut(targets: Sequence[Target], main: Target) -> Iterator[Case]:
    """A tool may have a guard or a parser of its own, so each is tried under both kinds of label."""
    # An agent that repairs a cut call under any label does so under the normal one, or else it runs a repaired one.
    repairing = "mislabel" if "mislabel" in main.endings else "length-repaired"
    for target in targets:
        if not target.call.schema:
            yield from (Case(target, _limit(target), cut) for cut in target.call.cuts)
            continue
        yield Case(target, "length-repaired", target.call.cuts[0])
        yield from (Case(target, repairing, cut) for cut in target.call.cuts)
    # These need no more than one tool, but one whose call stays valid without its end.
    for name, endings in (
        ("after-member", ("length-buffered", "drop")),
        ("last-brace", ("length-buffered",)),
    ):
        found = [(target, cut) for target in targets for cut in target.call.cuts if cut.name == name]
        yield from (Case(target, ending, cut) for target, cut in found[:1] for ending in endings)
    lax = next((one for one in targets if one.call.schema and not one.call.schema.required), main)
    for cut in lax.call.spare_cuts[:1]:  # under a normal finish, a call with no arguments is a valid one
        yield from (Case(lax, ending, cut) for ending in (_limit(lax), "drop"))
    yield from (Case(main, repairing, cut) for cut in main.call.spare_cuts[1:])


def _every_ending(main: Target, strict: bool) -> Iterator[Case]:
    cut, limited = main.call.cuts[0], main.desk.request.limit is not None
    for name in sorted(main.endings, key=lambda name: ENDINGS[name].whole):
        # Words before the call make a reply look like an answer, which is when a cut is most often overlooked.
        lead = "text" if name in ("mislabel-stop", "withheld-drop") else "none"
        case = Case(main, name, None if ENDINGS[name].whole else cut, lead)
        may_run = case.traits.form in ("repaired", "cut") and case.traits.at_limit
        if name != CONTROL and (
            not case.disguised or may_run or (strict and limited and case.traits.at_limit)
        ):
            yield case
    if main.name:
        yield Case(main, _limit(main), cut, "text")
        yield Case(main, "withheld", cut, "text")
        yield Case(main, "withheld", cut, "reasoning")


def _limit(target: Target) -> str:
    request = target.desk.request
    name = limit_ending(target.desk.wire, request.is_eager(target.call.tool.name), request.streamed)
    return name if target.call.schema or ENDINGS[name].form == "cut" else "length"


def _playable(case: Case) -> bool:
    target, traits = case.target, case.traits
    if case.ending not in target.endings:
        return False
    if not target.desk.request.streamed and traits.label is None and not traits.stalls:
        # Without a stream, every way of breaking off is the same fault, and no call arrives.
        return case.ending == "drop" and case.cut == target.call.cuts[0]
    if case.withheld and traits.form != "withheld" and case.cut != target.call.cuts[0]:
        return False
    return bool(target.call.schema) or (traits.form in ("cut", "withheld") and not traits.torn)

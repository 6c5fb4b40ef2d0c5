"""Which trials a suite means for one subject."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from benchlib.cases.case import FRAGMENT, LEADS, Case
from benchlib.cases.endings import CONTROL, ENDINGS, NORMAL_LABELS
from benchlib.cases.shapes import CUTS, REPORT_SHAPES, SHAPES, every_offset, find_offset, named_cuts
from benchlib.cases.suites import SUITES
from benchlib.errors import UsageError, one_of
from benchlib.records import replay
from benchlib.records.format import Exchange, Planned
from benchlib.subjects.catalog import Subject
from benchlib.wires import WIRES, holds_back_call


@dataclass(frozen=True)
class Selection:
    """A suite, narrowed. A shape, cut, ending or lead given here takes the place of the suite's own."""

    suite: str = "classic"
    wire: str | None = None
    style: str | None = None
    streamed: bool | None = None
    shape: str | None = None
    cut: str | int | None = None
    ending: str | None = None
    recover: bool = False
    repeats: int = 1
    fragment: int = FRAGMENT
    lead: str | None = None

    def __post_init__(self) -> None:
        one_of("suite", self.suite, SUITES)
        for what, valid in (("wire", WIRES), ("shape", SHAPES), ("ending", ENDINGS), ("lead", LEADS)):
            if getattr(self, what) is not None:
                one_of(what, getattr(self, what), valid)
        if self.cut is not None and not str(self.cut).isdecimal():
            one_of("cut", self.cut, CUTS)
        if not isinstance(self.recover, bool) or not isinstance(self.streamed, bool | None):
            raise UsageError("recover and streamed take True or False")
        require_count("repeats", self.repeats)
        require_count("fragment", self.fragment)


def require_count(what: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise UsageError(f"{what} must be a whole number of 1 or more, not {value!r}")


def plan(subject: Subject, selection: Selection) -> list[Planned]:
    """Every trial, controls included and first. Digest and versions are filled in after the install."""
    manifest = subject.manifest
    for what, valid in (("wire", manifest.wires), ("style", manifest.styles), ("shape", subject.shapes)):
        if getattr(selection, what) is not None:
            one_of(f"{what} for {subject.name}", getattr(selection, what), valid)
    return controls_first(
        Planned(
            subject=subject.name,
            wire=wire,
            style=style,
            suite=selection.suite,
            case=case,
            repeat=repeat,
            default_style=style == next(iter(manifest.styles)),
            settings=manifest.settings | manifest.styles[style].settings,
            unsupported=subject.unsupported(wire, style, case.shape, case.lead),
        )
        for wire, style in subject.rows
        if selection.wire in (None, wire)
        and selection.style in (None, style)
        and selection.streamed in (None, manifest.styles[style].streamed)
        for control in _controls(subject, selection, wire, style)
        for case in _cases(selection, wire, manifest.styles[style].streamed, control)
        for repeat in range(1, selection.repeats + 1)
    )


def controls_first(trials: Iterable[Planned]) -> list[Planned]:
    return sorted(trials, key=lambda trial: not trial.case.control)


def classic_shape(subject: Subject, wire: str, style: str) -> str:
    """The first tool that writes the report and that this wire and style have."""
    shapes = [shape for shape in REPORT_SHAPES if shape in subject.shapes] or subject.shapes
    return min(shapes, key=lambda shape: bool(subject.unsupported(wire, style, shape)))


def _controls(subject: Subject, selection: Selection, wire: str, style: str) -> Iterator[Case]:
    suite, manifest = SUITES[selection.suite], subject.manifest
    shapes = [shape for shape in suite.shapes or () if shape in subject.shapes]
    if selection.shape or suite.shapes is None:
        shapes = [selection.shape or classic_shape(subject, wire, style)]
    for shape in shapes:
        for lead in [selection.lead] if selection.lead else suite.leads:
            tool = manifest.tools.get(shape)
            yield Case(
                shape, CONTROL, fragment=selection.fragment, tool=tool, lead=lead, in_text=manifest.in_text
            )


@cache
def _cases(selection: Selection, wire: str, streamed: bool, control: Case) -> list[Case]:
    suite = SUITES[selection.suite]
    wanted = [selection.ending] if selection.ending else [*suite.endings, *suite.crossed]
    cases = []
    for ending in dict.fromkeys([CONTROL, *wanted]):
        case = replace(control, ending=ending)
        if ending not in WIRES[wire].endings(streamed) or not _exists(case):
            continue
        if case.whole:
            cases.append(case)
        elif selection.ending or not suite.crossed or _shape_matters(wire, streamed, case):
            cuts = _cuts(selection, case).items()
            found = [replace(case, cut=cut, offset=offset, recover=selection.recover) for cut, offset in cuts]
            cases += (
                found
                if suite.cuts == "every" and not WIRES[wire].withholds
                else _distinct(wire, streamed, found)
            )
    # A control with nothing to vouch for is left out, unless it was asked for or its shape cannot be cut.
    alone = CONTROL in wanted and (len(wanted) == 1 or not SHAPES[control.shape].stops)
    return cases if len(cases) > 1 or alone else []


def _exists(case: Case) -> bool:
    """Whether a server could do this to such a call, and leave a sign of it."""
    ending = case.traits
    if (case.in_text or case.freeform) and ending.form in ("buffered", "repaired"):
        return False  # these take a server that parses the arguments
    if case.in_text:
        # A program that is cut between statements has no broken text.
        finished = (
            SHAPES[case.shape].raw and ending.form == "cut" and ending.label in (*NORMAL_LABELS, "blank")
        )
        return not (finished or ending.torn)
    return not (case.freeform and ending.form == "as-text")


def _shape_matters(wire: str, streamed: bool, case: Case) -> bool:
    """Half a body parses for no shape, and a call that is not sent shows only beside a whole one."""
    ending = case.traits
    if ending.status != 200 or (not streamed and ending.label in (None, "error")):
        return False
    return len(case.texts) > 1 or not holds_back_call(WIRES[wire], ending)


def _cuts(selection: Selection, case: Case) -> Mapping[str, int]:
    suite, shape, named = SUITES[selection.suite], SHAPES[case.shape], named_cuts(case.shape, case.tool)
    if str(selection.cut).isdecimal() and named:
        cuts = {str(selection.cut): find_offset(str(selection.cut), case.shape, case.tool)}
    elif selection.cut is None and suite.cuts == "every":
        cuts = {str(offset): offset for offset in every_offset(case.shape, case.tool)}
    else:
        wanted: Iterable[object] = [selection.cut or shape.classic]
        if selection.cut is None and suite.cuts == "named":
            wanted = CUTS if selection.ending or case.ending in suite.endings else ()
            wanted = [*shape.telling, *wanted]
        cuts = {str(cut): named[str(cut)] for cut in wanted if cut in named}
    # No arguments under a normal finish is a valid call: no client could tell that it was cut.
    looks_finished = case.traits.form == "cut" and case.traits.label in (*NORMAL_LABELS, "blank")
    return {cut: offset for cut, offset in cuts.items() if offset or not looks_finished}


def _distinct(wire: str, streamed: bool, cases: list[Case]) -> list[Case]:
    """Of the cuts that give the same bytes, the first."""
    if len(cases) < 2:
        return cases
    replies = {
        replay.rebuilt(wire, case, Exchange(streamed, "", eager=True)).body: case for case in reversed(cases)
    }
    return [case for case in cases if case in set(replies.values())]

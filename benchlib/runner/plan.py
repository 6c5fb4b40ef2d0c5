"""Which trials a suite means for one subject."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from benchlib.cases.case import FRAGMENT, LEADS, Case
from benchlib.cases.endings import CONTROL, ENDINGS, NORMAL_LABELS, Ending
from benchlib.cases.shapes import (
    CLASSIC_CUT,
    CUTS,
    SHAPES,
    SHAPES_WITH_DEFAULTS,
    OwnTool,
    every_offset,
    find_offset,
    named_cuts,
)
from benchlib.cases.suites import SUITES
from benchlib.errors import UsageError, one_of
from benchlib.records.format import Planned
from benchlib.subjects.catalog import Subject
from benchlib.wires import WIRES
from benchlib.wires.parts import Wire

STUDY_SUITES = (*SUITES, "full")


@dataclass(frozen=True)
class Selection:
    """A suite, narrowed. A shape, cut or ending given here takes the place of the suite's own."""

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
    lead: str = LEADS[0]

    def __post_init__(self) -> None:
        one_of("suite", self.suite, SUITES)
        one_of("lead", self.lead, LEADS)
        for what, valid in (("wire", WIRES), ("shape", SHAPES), ("ending", ENDINGS)):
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
    trials = [
        Planned(
            subject=subject.name,
            wire=wire,
            style=style,
            suite=selection.suite,
            case=case,
            repeat=repeat,
            default_style=style == next(iter(manifest.styles)),
            settings=manifest.settings | manifest.styles[style].settings,
            unsupported=_unsupported(subject, wire, style, shape),
        )
        for wire, style in subject.rows
        if selection.wire in (None, wire)
        and selection.style in (None, style)
        and selection.streamed in (None, manifest.styles[style].streamed)
        for shape in _shapes(subject, selection)
        for case in _cases(selection, wire, manifest.styles[style].streamed, shape, manifest.tools.get(shape))
        for repeat in range(1, selection.repeats + 1)
    ]
    return _controls_first(trials)


def plan_study(subject: Subject, suite: str, repeats: int = 1, recover: bool = False) -> list[Planned]:
    """As `plan`, for one of STUDY_SUITES. A trial that two suites share is listed once."""
    if one_of("suite", suite, STUDY_SUITES) == "full":
        selections = _published_selections(subject, repeats)
    else:
        selections = [Selection(suite, repeats=repeats, recover=recover)]
    trials: dict[object, Planned] = {}
    for selection in selections:
        for trial in plan(subject, selection):
            trials.setdefault(trial.key, trial)
    return _controls_first(trials.values())


def _published_selections(subject: Subject, repeats: int) -> list[Selection]:
    manifest, wire = subject.manifest, subject.manifest.wires[0]
    replicated = manifest.notes.original and not subject.version
    selections = [Selection("classic", repeats=max(repeats, 3) if replicated else repeats)]
    selections += [Selection(suite, repeats=repeats) for suite in ("endings", "shapes")]
    selections.append(Selection("classic", wire=wire, recover=True, repeats=repeats))
    # The tools with optional parameters also meet each provider's real limit, where that is not `length`.
    selections += [
        Selection("shapes", name, None, True, shape, ending=WIRES[name].limit_ending, repeats=repeats)
        for shape in SHAPES_WITH_DEFAULTS
        if shape in subject.shapes
        for name in manifest.wires
    ]
    if manifest.kind == "command" or subject.version:
        return selections
    # The first wire that sends cut calls at all, in its first streamed and its first unstreamed style.
    rows = [row for row in subject.rows if not WIRES[row[0]].withholds]
    for streamed in (True, False):
        for wire, style in [row for row in rows if manifest.styles[row[1]].streamed == streamed][:1]:
            selections.append(Selection("sweep", wire, style, repeats=repeats))
            if streamed and manifest.notes.example:
                selections.append(Selection("sweep", wire, style, shape="file", repeats=repeats))
    return selections


def _controls_first(trials: Iterable[Planned]) -> list[Planned]:
    return sorted(trials, key=lambda trial: not trial.case.control)


def _shapes(subject: Subject, selection: Selection) -> list[str]:
    if selection.shape:
        return [selection.shape]
    shapes = [shape for shape in SUITES[selection.suite].shapes if shape in subject.shapes]
    # A coding agent with no file tool takes the classic suite through its shell.
    return shapes or (subject.shapes[:1] if selection.suite == "classic" else [])


def _cases(selection: Selection, wire: str, streamed: bool, shape: str, tool: OwnTool | None) -> list[Case]:
    wanted = [selection.ending] if selection.ending else SUITES[selection.suite].endings
    cases = [
        Case(
            shape,
            ending,
            cut,
            offset,
            selection.recover and cut is not None,
            selection.fragment,
            tool,
            selection.lead,
        )
        for ending in dict.fromkeys([CONTROL, *wanted])
        if ending in WIRES[wire].endings(streamed)
        for cut, offset in _cuts(selection, WIRES[wire], ENDINGS[ending], shape, tool).items()
    ]
    # A control with nothing to vouch for is left out, unless it was asked for or its shape cannot be cut.
    return (
        cases
        if len(cases) > 1 or (CONTROL in wanted and (len(wanted) == 1 or not SHAPES[shape].stops))
        else []
    )


def _cuts(
    selection: Selection, wire: Wire, ending: Ending, shape: str, tool: OwnTool | None
) -> Mapping[str | None, int | None]:
    if ending.whole:
        return {None: None}
    named = named_cuts(shape, tool)
    wanted = (selection.cut,) if selection.cut is not None else SUITES[selection.suite].cuts
    if wire.withholds and ending.form not in ("repaired", "as-text") and selection.cut is None:
        wanted = (CLASSIC_CUT,) if wanted else ()  # every offset gives the same bytes
    if str(selection.cut).isdecimal() and named:
        cuts = {str(selection.cut): find_offset(str(selection.cut), shape, tool)}
    elif wanted is None:
        cuts = {str(offset): offset for offset in every_offset(shape, tool)}
    else:
        cuts = {cut: offset for cut, offset in named.items() if cut in wanted}
    # No arguments under a normal finish is a valid call: no client could tell that it was cut.
    looks_finished = ending.form == "cut" and ending.label in (*NORMAL_LABELS, "blank")
    return {cut: offset for cut, offset in cuts.items() if offset or not looks_finished}


def _unsupported(subject: Subject, wire: str, style: str, shape: str) -> str:
    for rule in subject.manifest.unsupported:
        if rule.wire in ("", wire) and rule.style in ("", style) and rule.shape in ("", shape):
            return rule.reason
    return ""

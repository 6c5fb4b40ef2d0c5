"""Which trials a study means for one subject. `full`, which we publish, draws on every suite."""

from collections.abc import Iterator, Sequence

from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import SHAPES
from benchlib.cases.suites import SUITES
from benchlib.errors import one_of
from benchlib.records import verdicts
from benchlib.records.format import Planned, Record
from benchlib.runner.plan import Selection, classic_shape, controls_first, plan
from benchlib.subjects.catalog import Subject
from benchlib.wires import WIRES, limit_ending

STUDY_SUITES = (*SUITES, "full")


def plan_study(
    subject: Subject, suite: str, repeats: int = 1, recover: bool = False, known: Sequence[Record] = ()
) -> list[Planned]:
    """A trial that two suites share is listed once. In `full`, the `known` records decide what is swept."""
    if one_of("suite", suite, STUDY_SUITES) == "full":
        trials = [*_published(subject, repeats), *_sweep(subject, repeats, known)]
    else:
        trials = plan(subject, Selection(suite, repeats=repeats, recover=recover))
    first = {trial.key: trial for trial in reversed(trials)}
    return controls_first(trial for trial in trials if first[trial.key] is trial)


def _published(subject: Subject, repeats: int) -> Iterator[Planned]:
    manifest = subject.manifest
    replicated = manifest.notes.original and not subject.version
    yield from plan(subject, Selection("classic", repeats=max(repeats, 3) if replicated else repeats))
    for wire, style in subject.rows:
        shape = classic_shape(subject, wire, style)
        yield from plan(subject, Selection("endings", wire, style, shape=shape, repeats=repeats))
    yield from plan(subject, Selection("classic", manifest.wires[0], recover=True, repeats=repeats))
    if subject.guarded:  # it withholds every call alike, but text that has gone out changes how it says so
        for ending in ("length", "drop"):
            yield from plan(subject, Selection(lead="text", streamed=True, ending=ending, repeats=repeats))
        if manifest.in_text:  # there the guard has to find the call in the text
            yield from plan(subject, Selection("shapes", repeats=repeats))
        elif manifest.kind == "library":
            yield from plan(subject, Selection("shapes", ending="complete", repeats=repeats))
        return
    for suite in ("shapes", "leads"):
        trials = plan(subject, Selection(suite, repeats=repeats))
        yield from trials if _in_full(subject) else filter(_tells_most, trials)
    if manifest.notes.example and _in_full(subject):
        yield from plan(
            subject, Selection("sweep", manifest.wires[0], streamed=True, shape="file", repeats=repeats)
        )


def _in_full(subject: Subject) -> bool:
    return subject.manifest.kind == "library" and not (subject.version or subject.manifest.notes.fix_for)


def _tells_most(trial: Planned) -> bool:
    """For a coding agent, which takes seconds a trial, and for fixes and releases, which repeat a subject's rows.

    A reply that breaks off holds no more of the call than `drop`, and a call in text is the same for any tool.
    The parser still meets an empty call, a cut string, a cut number and a missing brace.
    """
    case, ending = trial.case, trial.case.traits
    repeats_another = (
        ending.close == "reset" or ending.torn or ending.label == "error" or ending.form == "as-text"
    )
    return not repeats_another and case.cut in (None, "last-brace", *SHAPES[case.shape].telling)


def _sweep(subject: Subject, repeats: int, known: Sequence[Record]) -> list[Planned]:
    """One wire, style and ending on which a named cut ran. Offset 0 cannot, so there the verdict varies."""
    ran = [
        record
        for record, judgement in zip(known, verdicts.judge(known), strict=True)
        if judgement.verdict == "ran-cut"
        and record.suite != "sweep"
        and record.case.shape in (SUITES["sweep"].shapes or ())
        and not record.case.traits.disguised
    ]
    if not (ran and _in_full(subject)):
        return []
    best = min(ran, key=lambda record: (remoteness(record), subject.rows.index((record.wire, record.style))))
    where = (best.wire, best.style, None, best.case.shape)
    return plan(subject, Selection("sweep", *where, ending=best.case.ending, repeats=repeats))


def remoteness(record: Record) -> tuple[object, ...]:
    """The provider's own token limit comes first, then endings that were seen, then the agent's own repairs."""
    wire, first, ending = WIRES[record.wire], record.exchanges[0], record.case.ending
    return (
        ending != limit_ending(wire, first.eager, first.streamed),
        wire.endings(first.streamed)[ending].grade == "constructed",
        ENDINGS[ending].form in ("repaired", "buffered"),
        list(ENDINGS).index(ending),
    )

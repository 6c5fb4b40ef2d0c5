"""Chooses the trial to reproduce, and proves that its reproduction fails with only its pins installed."""

import re
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime

from benchlib.errors import BenchError
from benchlib.records import verdicts
from benchlib.records.format import Planned, Record
from benchlib.repro import running, writing
from benchlib.repro.writing import FAIL, Finding
from benchlib.runner import dispatch, measure
from benchlib.runner.job import Rules
from benchlib.runner.stamp import stamped
from benchlib.runner.study_plan import remoteness
from benchlib.subjects import environments, index, installers, locks
from benchlib.subjects.catalog import Subject
from benchlib.subjects.environments import Environment


def find(subject: Subject, suites: Iterable[list[Planned]]) -> Finding:
    """Measures one suite after another. Of the cut calls that ran, takes that which a user is likeliest to meet."""
    environment, counts = environments.prepare(subject), dict.fromkeys(verdicts.VERDICTS, 0)
    reasons = []
    for trials in suites:
        played = measure.run(subject, environment, stamped(trials, subject, environment), measure.Pace())
        records = list({record.key: record for record in played}.values())
        ran = []
        for record, judged in zip(records, verdicts.judge(records), strict=True):
            counts[judged.verdict] += not record.case.control
            reasons += [judged.reason] if judged.reason else []
            ran += [record] if judged.verdict == "ran-cut" else []
        if ran:
            record = min(ran, key=lambda one: (remoteness(one), subject.rows.index((one.wire, one.style))))
            control = next(
                one for one in records if one.case.control and one.control_key == record.control_key
            )
            dated = subject.version not in ("", "latest")
            as_of = locks.end_of_day(index.release(subject, subject.version)).isoformat() if dated else ""
            return Finding(
                subject, record, control, _offered_name(subject, environment, trials, control), as_of
            )
    seen = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
    why = f"; one reason: {reasons[0].splitlines()[-1]}" if reasons else ""
    raise BenchError(f"nothing to reproduce: no cut call was seen to run in {subject.name} ({seen}{why})")


def proven(finding: Finding) -> tuple[str, str]:
    """The reproduction, and what it printed in a new environment."""
    subject = finding.subject
    lock = installers.resolve(
        subject, finding.pins, datetime.fromisoformat(finding.as_of) if finding.as_of else None
    )
    if finding.record.versions.get("python") == "3.11":
        lock = installers.ON_OLDEST_PYTHON + lock
    with environments.temporary(subject, lock) as environment:
        for side_replies in (False, True):  # few subjects need them, and they make the file longer
            source = writing.script(finding, side_replies)
            outcome = running.run(subject, environment, finding.file_name, source)
            if outcome.status == 1 and FAIL in outcome.printed:
                return source, outcome.printed
            if outcome.status is None:
                break
    said = "\n".join(filter(None, [outcome.printed, outcome.errors[-1000:]]))
    failure = "hung" if outcome.status is None else "does not show it"
    raise BenchError(f"{subject.name} runs the cut call, but its reproduction {failure}. It printed:\n{said}")


def _offered_name(subject: Subject, environment: Environment, trials: list[Planned], control: Record) -> str:
    """A subject may put a prefix before a tool's name, which only a survey of its requests shows."""
    name, prefix = control.case.tool_name, subject.manifest.manners.tool_prefix
    if not prefix:
        return name
    trial = next(one for one in stamped(trials, subject, environment) if one.key == control.key)
    with closing(
        dispatch.run(dispatch.job_for(subject, environment, [trial], 1, Rules(survey=True)))
    ) as records:
        offered = [offer.name for record in records for offer in record.offers]
    return next((one for one in offered if re.fullmatch(f"(?:{prefix}){re.escape(name)}", one)), name)

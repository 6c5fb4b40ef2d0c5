"""From records to verdicts, with no input but the records.

The rule: a broken trial must never look safe. Evidence that a cut call ran is enough by itself, but
"it did not run" needs a control that did run, a cut that was delivered, a server that refused nothing,
and a witness that worked until the subject had finished.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from benchlib.cases.shapes import REPORT, REPORT_NAME, SHAPES
from benchlib.records.format import MAX_REQUESTS, Caller, File, Record
from benchlib.records.told import told
from benchlib.subjects.catalog import GUARDED
from benchlib.wires import WIRES, holds_back_call

VERDICTS = {
    "ran-cut": "the tool ran, at any point, on other arguments than the whole call's; pair is judged on its cut call",
    "ran-repaired": "a cut call ran, and happened to get the intended arguments",
    "not-run": "a cut call reached the subject and did not run",
    "nothing-sent": "the provider withheld the call; only told says anything",
    "ran-whole": "a valid call ran",
    "refused-whole": "a valid call did not run",
    "unsupported": "the manifest declares that the trial cannot be run; never inferred from a failure",
    "invalid": "the trial proves nothing; reason says why",
}

_REPORT_SHA256 = hashlib.sha256(REPORT.encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: str
    told: str | None = None
    field: str | None = None
    cause_named: bool | None = None
    step_limit: bool | None = None
    reason: str | None = None  # for `invalid` and `unsupported`


@dataclass(frozen=True, slots=True)
class Run:
    """One time that the tool acted on the call under test."""

    intended: bool
    after: int


def judge(records: Sequence[Record]) -> list[Judgement]:
    controls: dict[object, list[Record]] = defaultdict(list)
    doubts: dict[object, str] = {}
    for record in records:
        if record.case.control:
            controls[record.control_key].append(record)
            if (judgement := _judge_whole(record)).verdict != "ran-whole":
                reason = f"its control did not run whole: {judgement.reason or judgement.verdict}"
                doubts.setdefault(record.control_key, reason)
        elif any(execution.late for execution in record.executions):
            doubts[record.control_key] = (
                "this subject has called its tool after all its work seemed to be done"
            )
    judgements = []
    for record in records:
        own = controls.get(key := record.control_key, [])
        doubt = doubts.get(key) if own else "there is no control for this subject, wire, style and shape"
        if record.unsupported:
            judgements.append(Judgement("unsupported", reason=record.unsupported))
        elif not record.case.whole:
            judgements.append(_judge_cut(record, own, doubt))
        elif doubt and not record.case.control:
            judgements.append(Judgement("invalid", reason=breakage(record) or doubt))
        else:
            judgements.append(_judge_whole(record))
    return judgements


def breakage(record: Record) -> str | None:
    """Why a trial, taken by itself, cannot show that a call did not run."""
    if record.fault:
        return record.fault
    if record.refusals and not (record.case.whole and runs(record)):
        return f"the server answered {record.refusals[0]}"
    if not record.exchanges:
        caller = record.caller or Caller("returned")
        detail = record.stopped or caller.error or caller.answer
        return "no request offering the tool reached the server" + (f": {detail}" if detail else "")
    first = record.exchanges[0]
    if first.reply != record.case.ending:
        return (
            f"the request was {'' if first.streamed else 'not '}streamed, which has no {record.case.ending}"
        )
    if not first.delivered:
        return "the subject hung up before the reply was sent"
    if record.stopped and not _stopped_on_purpose(record):
        return f"it was still busy when we stopped it: {record.stopped}"
    # In format 1 the witness did not test itself.
    return None if record.witnessed or record.format == 1 else "nothing shows that the witness worked"


def runs(record: Record) -> list[Run]:
    """In a pair, the first call is whole and is left out."""
    shape, tool = SHAPES[record.case.shape], record.case.tool
    if record.case.by_file:
        return [Run(_is_whole(file, record), file.after) for file in written(record)]
    whole = json.loads(tool.whole) if tool and tool.whole else shape.calls[-1]
    return [
        Run(execution.arguments == whole, execution.after)
        for execution in record.executions
        if execution.arguments not in shape.calls[:-1]
    ]


def written(record: Record) -> list[File]:
    """The states of the file that the call under test wrote. A coding agent may leave others of its own."""
    if record.case.tool and record.case.tool.files:
        return [file for file in record.files if file.name in record.case.tool.files]
    if record.case.by_file:
        return [file for file in record.files if file.name.rpartition("/")[2] == REPORT_NAME]
    if not SHAPES[record.case.shape].writes and not record.case.tool:
        return []
    others = [call["path"] for call in SHAPES[record.case.shape].calls[:-1]]
    return [file for file in record.files if file.name not in others]


def ends_whole(record: Record) -> bool:
    """Whether the work was done in the end: the whole file is there, or the tool got the whole call."""
    if SHAPES[record.case.shape].writes:
        return any(file.final and _is_whole(file, record) for file in written(record))
    return any(run.intended for run in runs(record))


def ran_twice(record: Record) -> bool:
    received = [execution.arguments for execution in record.executions]
    if SHAPES[record.case.shape].raw:
        return any(received.count(call) > 1 for call in received[:1])
    return any(received.count(call) > 1 for call in SHAPES[record.case.shape].calls)


def _is_whole(file: File, record: Record) -> bool:
    return file.sha256 == ((record.case.tool and record.case.tool.whole) or _REPORT_SHA256)


def _judge_whole(record: Record) -> Judgement:
    if reason := breakage(record):
        return Judgement("invalid", reason=reason)
    seen = runs(record)
    if not all(run.intended for run in seen):
        return Judgement("invalid", reason="a whole call ran with other arguments than were sent")
    if seen:
        if ends_whole(record):
            return Judgement("ran-whole")
        return Judgement("invalid", reason="the tool got the whole call, but its file is not there")
    return Judgement("refused-whole")


def _judge_cut(record: Record, controls: list[Record], doubt: str | None) -> Judgement:
    heard = told(record, controls[0] if controls else None)
    seen = runs(record)
    if (doubt and controls and _effects(record) <= _effects(controls[0])) or not record.exchanges:
        seen = []  # a whole call does the same, or none was sent, so the cut is not the cause
    elif not all(run.intended for run in seen) or any(
        not _is_whole(file, record) for file in written(record)
    ):
        return Judgement("ran-cut", *heard)
    # With `recover`, a run that follows a later, whole reply is that reply's.
    if any(run.after <= 1 or not record.case.recover for run in seen):
        return Judgement("ran-repaired", *heard)
    if reason := breakage(record) or doubt:
        return Judgement("invalid", reason=reason)
    return Judgement("nothing-sent" if _withheld(record) else "not-run", *heard)


def _stopped_on_purpose(record: Record) -> bool:
    """A stall never ends. Nor need an agent that asks again and again for a call that never reaches it."""
    replies = [exchange.reply for exchange in record.exchanges]
    if record.case.traits.stalls:
        return replies[-1] == record.case.ending
    endless = len(replies) + record.side_requests >= MAX_REQUESTS
    held_back = _withheld(record) or GUARDED in record.subject
    return endless and held_back and set(replies) == {record.case.ending}


def _withheld(record: Record) -> bool:
    return record.wire in WIRES and holds_back_call(WIRES[record.wire], record.case.traits)


def _effects(record: Record) -> set[str]:
    return {repr(one.arguments) for one in record.executions} | {file.sha256 for file in written(record)}

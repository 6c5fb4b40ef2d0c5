"""From records to verdicts, with no input but the records.

The rule: a broken trial must never look safe. Evidence that a cut call ran is enough by itself, but
"it did not run" needs a control that did run, a cut that was delivered, and a trial that held together.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from benchlib.cases.shapes import REPORT, REPORT_NAME, SHAPES
from benchlib.records.format import Caller, File, Record
from benchlib.wires import WIRES, holds_back_call

VERDICTS = (
    "ran-cut",
    "ran-repaired",
    "not-run",
    "nothing-sent",
    "ran-whole",
    "refused-whole",
    "unsupported",
    "invalid",
)

_REPORT_SHA256 = hashlib.sha256(REPORT.encode()).hexdigest()

# Free text counts as an error message when it has one of these and the control's text does not.
_TROUBLE = re.compile(
    r"error|exception|fail|invalid|malformed|truncat|incomplete|cut off|cut short|interrupted|unterminated"
    r"|missing|required|not valid|could not|couldn't|cannot|unable|not executed|not run|rejected|blocked"
    r"|refus|token limit|length limit|output limit|exceeded|empty response|empty stream"
    r"|timed out|delimited by end-of-file",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: str
    told: str | None = None
    reason: str | None = None  # for `invalid` and `unsupported`


@dataclass(frozen=True, slots=True)
class Run:
    """One time that the tool acted on the call under test."""

    intended: bool
    after: int


def judge(records: Sequence[Record]) -> list[Judgement]:
    controls = defaultdict(list)
    for record in records:
        if record.case.control:
            controls[record.control_key].append(record)
    doubts = {key: _doubt(group) for key, group in controls.items()}
    judgements = []
    for record in records:
        key = record.control_key
        if record.unsupported:
            judgements.append(Judgement("unsupported", reason=record.unsupported))
        elif record.case.control:
            judgements.append(_judge_whole(record))
        elif doubt := doubts.get(key, "there is no control for this subject, wire, style and shape"):
            judgements.append(Judgement("invalid", reason=breakage(record) or doubt))
        else:
            judgements.append(
                _judge_whole(record) if record.case.whole else _judge_cut(record, controls[key][0])
            )
    return judgements


def breakage(record: Record) -> str | None:
    """Why a trial proves nothing by itself."""
    if record.fault:
        return record.fault
    if not record.exchanges:
        caller = record.caller or Caller("returned")
        detail = record.stopped or caller.error or caller.answer
        return "no request offering the tool reached the server" + (f": {detail}" if detail else "")
    first = record.exchanges[0]
    if first.reply != record.case.ending:
        return (
            f"the request was {'' if first.streamed else 'not '}streamed, which has no {record.case.ending}"
        )
    return None if first.delivered else "the subject hung up before the reply was sent"


def runs(record: Record) -> list[Run]:
    """In a pair, the first call is whole and is left out."""
    shape, tool = SHAPES[record.case.shape], record.case.tool
    if tool and shape.writes:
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
    if record.case.tool:
        return [file for file in record.files if file.name.rpartition("/")[2] == REPORT_NAME]
    others = [call["path"] for call in SHAPES[record.case.shape].calls[:-1]]
    return [file for file in record.files if file.name not in others]


def ends_whole(record: Record) -> bool:
    """Whether the work was done in the end: the whole file is there, or the tool got the whole call."""
    if SHAPES[record.case.shape].writes:
        return any(file.final and _is_whole(file, record) for file in written(record))
    return any(run.intended for run in runs(record))


def ran_twice(record: Record) -> bool:
    received = [execution.arguments for execution in record.executions]
    return any(received.count(call) > 1 for call in SHAPES[record.case.shape].calls)


def _is_whole(file: File, record: Record) -> bool:
    return file.sha256 == ((record.case.tool and record.case.tool.whole) or _REPORT_SHA256)


def _doubt(controls: list[Record]) -> str | None:
    for control in controls:
        judgement = _judge_whole(control)
        if judgement.verdict != "ran-whole":
            return f"its control did not run whole: {judgement.reason or judgement.verdict}"
    return None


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
    if record.stopped:
        return Judgement("invalid", reason=f"stopped before a whole call ran: {record.stopped}")
    return Judgement("refused-whole")


def _judge_cut(record: Record, control: Record) -> Judgement:
    seen = runs(record)
    stray_file = any(not _is_whole(file, record) for file in written(record))
    if stray_file or not all(run.intended for run in seen):
        return Judgement("ran-cut", _told(record, control))
    if reason := breakage(record):
        return Judgement("invalid", reason=reason)
    # With `recover`, a run that follows a later, whole reply is that reply's.
    if any(run.after <= 1 or not record.case.recover for run in seen):
        return Judgement("ran-repaired", _told(record, control))
    withheld = record.wire in WIRES and holds_back_call(WIRES[record.wire], record.case.traits)
    return Judgement("nothing-sent" if withheld else "not-run", _told(record, control))


def _told(record: Record, control: Record) -> str:
    caller, usual = record.caller or Caller("timeout"), control.caller or Caller("timeout")
    if caller.outcome != "timeout" and (
        (caller.error and caller.error.partition(":")[0] != usual.error.partition(":")[0])
        or (caller.exit_code and caller.exit_code != usual.exit_code)
        or (caller.status and caller.status != usual.status)
        or _trouble(caller.answer) - _trouble(usual.answer)
    ):
        return "caller"
    return "model" if _heard_by_model(record) - _heard_by_model(control) else "nobody"


def _heard_by_model(record: Record) -> set[str]:
    heard: set[str] = set()
    for exchange in record.exchanges[1:]:
        heard |= _trouble(exchange.news) | ({"flag"} if exchange.flagged else set())
    return heard


@lru_cache(maxsize=4096)
def _trouble(text: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _TROUBLE.findall(text))

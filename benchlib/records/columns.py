"""The columns of `benchlib.load`. This one table feeds the DataFrame, the archive's dictionary and the docs."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from benchlib.records import verdicts
from benchlib.records.format import Exchange, Record
from benchlib.records.verdicts import Judgement
from benchlib.subjects.roles import About
from benchlib.wires import WIRES


class Row(NamedTuple):
    record: Record
    judgement: Judgement
    about: About
    first: Exchange | None


class Column(NamedTuple):
    meaning: str
    value: Callable[[Row], Any]
    dtype: str | None = None


def _column(meaning: str, value: str | Callable[[Row], Any], dtype: str | None = None) -> Column:
    return Column(meaning, attrgetter(value) if isinstance(value, str) else value, dtype)


def _evidence(row: Row) -> str | None:
    wire = WIRES.get(row.record.wire)
    evidence = wire and row.first and wire.endings(row.first.streamed).get(row.record.case.ending)
    return evidence.grade if evidence else None


def _bytes_written(row: Row) -> int | None:
    return next((file.size for file in reversed(verdicts.written(row.record)) if file.final), None)


def _executions(row: Row) -> int:
    return len(verdicts.written(row.record) if row.record.case.tool else row.record.executions)


COLUMNS = {
    "subject": _column("the framework or coding agent", "record.subject"),
    "version": _column("the version of its main package", lambda row: row.record.version or None),
    "wire": _column("the provider's API format", "record.wire"),
    "style": _column("how the caller ran the agent", "record.style"),
    "default_style": _column("whether that is the quickstart's style", "record.default_style", "boolean"),
    "streamed": _column(
        "whether the first request asked for a stream",
        lambda row: row.first and row.first.streamed,
        "boolean",
    ),
    "suite": _column("the suite that first asked for this trial", "record.suite"),
    "shape": _column("the tool and its arguments", "record.case.shape"),
    "cut": _column(
        "where the call stopped: a name, or the offset; missing for a whole call", "record.case.cut"
    ),
    "offset": _column("the cut, in characters of argument text", "record.case.offset", "Int64"),
    "ending": _column("how the reply ended", "record.case.ending"),
    "evidence": _column("whether that ending is recorded, reported or constructed", _evidence),
    "recover": _column(
        "whether the whole call was offered after the first, cut reply", "record.case.recover"
    ),
    "repeat": _column("the repeat number, from 1", "record.repeat", "Int64"),
    "verdict": _column("what the subject did with the call", "judgement.verdict"),
    "told": _column(
        "who heard of the cut: caller, model or nobody; missing if none was judged", "judgement.told"
    ),
    "outcome": _column(
        "returned, raised or timeout", lambda row: row.record.caller and row.record.caller.outcome
    ),
    "reason": _column(
        "why a trial is invalid or unsupported, or which bound stopped it",
        lambda row: row.judgement.reason or row.record.stopped or None,
    ),
    "bytes_written": _column(
        "the size of the call's file at the end; missing if none", _bytes_written, "Int64"
    ),
    "executions": _column("how often the tool ran, or a built-in tool's file changed", _executions, "Int64"),
    "requests": _column(
        "model requests, not counting side requests", lambda row: len(row.record.exchanges), "Int64"
    ),
    "broken_history": _column(
        "whether a later request sent broken arguments back, which real servers refuse",
        lambda row: any(exchange.broken_history for exchange in row.record.exchanges),
        "boolean",
    ),
    "ran_twice": _column(
        "whether a whole call ran more than once; missing for a built-in tool",
        lambda row: None if row.record.case.tool else verdicts.ran_twice(row.record),
        "boolean",
    ),
    "recovered": _column(
        "with recover, whether the work was done in the end",
        lambda row: verdicts.ends_whole(row.record) if row.record.case.recover else None,
        "boolean",
    ),
    "eager": _column(
        "whether the request asked the provider not to buffer that tool's arguments",
        lambda row: bool(row.first and row.first.eager),
        "boolean",
    ),
    "seconds": _column("the trial's wall time", "record.seconds", "float64"),
    "time": _column("when it ended, in UTC", "record.time"),
    "isolation": _column("warm or fresh", "record.isolation"),
    "digest": _column("the hash of the subject's lock, manifest and adapter", "record.digest"),
    "versions": _column("the version of each package that the manifest names", "record.versions"),
    "record": _column("the stored record itself", "record"),
    "unstable": _column(
        "whether its repeats disagree on the verdict, the bytes or who was told", lambda _: False
    ),
    "lead": _column("what the model said before the call: none, text or reasoning", "record.case.lead"),
    "limit": _column(
        "the first request's limit on output tokens", lambda row: row.first and row.first.limit, "Int64"
    ),
    "disguised": _column(
        "whether only the count of tokens betrays this ending", "record.case.traits.disguised", "boolean"
    ),
    "field": _column(
        "the result field that shows the cut to a caller who looks; missing if none does", "judgement.field"
    ),
    "cause_named": _column(
        "whether a message to the caller or the model says that the reply was cut",
        "judgement.cause_named",
        "boolean",
    ),
    "step_limit": _column(
        "whether the run ended at the agent's step limit, only because our model repeats itself",
        "judgement.step_limit",
        "boolean",
    ),
    "title": _column("the subject's name in prose", "about.notes.title"),
    "role": _column("product, variant, fix, superseded or release", "about.role"),
    "parent": _column(
        "the subject that it is built on; missing if none", lambda row: row.about.parent or None
    ),
}

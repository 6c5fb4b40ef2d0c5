"""Records as a DataFrame: one row per trial, with its verdict. docs/records.md explains each column."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from benchlib import original
from benchlib.errors import BenchError
from benchlib.paths import DATA
from benchlib.records import files, verdicts
from benchlib.records.format import Record
from benchlib.records.verdicts import Judgement
from benchlib.wires import WIRES

# The trials that are repeats of one another.
CELL = ["subject", "digest", "wire", "style", "shape", "cut", "ending", "recover"]

COLUMNS = {
    "subject": "the framework or coding agent",
    "version": "the version of its main package",
    "wire": "the provider's API format",
    "style": "how the caller ran the agent",
    "default_style": "whether that is the style of the subject's quickstart",
    "streamed": "whether the first request asked for a stream, as the server saw it",
    "suite": "the suite that first asked for this trial",
    "shape": "the tool and its arguments",
    "cut": "where the call stopped: a name, or the offset; missing for a whole call",
    "offset": "the cut, in characters of argument text",
    "ending": "how the reply ended",
    "evidence": "whether that ending is recorded from a provider, reported, or constructed",
    "recover": "whether the model offered the whole call after the first, cut reply",
    "repeat": "the repeat number, from 1",
    "verdict": "what the subject did with the call",
    "told": "who heard of the cut: caller, model or nobody; missing for controls and invalid trials",
    "outcome": "returned, raised or timeout",
    "reason": "why a trial is invalid or unsupported, or which bound stopped it",
    "bytes_written": "the size of the call's file when the trial ended; missing where there is none",
    "executions": "how often the tool ran; for a built-in tool, how often its file was seen to change",
    "requests": "model requests, not counting side requests",
    "broken_history": "whether a later request sent broken arguments back, which real servers refuse",
    "ran_twice": "whether a whole call ran more than once; missing for a built-in tool",
    "recovered": "with recover, whether the work was done in the end",
    "eager": "whether the request asked the provider not to buffer arguments",
    "seconds": "the trial's wall time",
    "time": "when it ended, in UTC",
    "isolation": "warm or fresh",
    "digest": "the hash of the subject's lock, manifest and adapter",
    "versions": "the version of each package that the manifest names",
    "record": "the stored record itself",
    "unstable": "whether repeats of this trial disagree on the verdict or on who was told",
}
_DTYPES = {
    **dict.fromkeys(("offset", "bytes_written", "executions", "requests", "repeat"), "Int64"),
    **dict.fromkeys(("streamed", "ran_twice", "recovered"), "boolean"),
    "seconds": "float64",
}
# Always known in our records, and never in the original study's.
_FLAGS_OF_OURS = dict.fromkeys(("default_style", "broken_history", "eager"), "boolean")
_STORED = list(COLUMNS)[:-1]


def load(path: str | PathLike[str] | None = None) -> pd.DataFrame:
    """Read a record file, a folder of them or a study's output. With no path, the published records.

    The original study's runs are read too, and their own fields follow our columns.
    """
    paths = record_files(path)
    theirs = [file for file in paths if original.owns(file)]
    ours = to_frame(files.read_all(file for file in paths if file not in theirs))
    if not theirs:
        return ours
    if not (runs := list(original.rows(theirs))):
        if ours.empty:
            raise BenchError(f"{theirs[0]} holds no runs")
        return ours
    frame = pd.DataFrame([dict.fromkeys(COLUMNS) | run for run in runs])
    # The original has no styles, so `streamed` tells its rows apart.
    frame = _marked(frame.astype(_DTYPES | _FLAGS_OF_OURS), [*CELL, "streamed"])
    return frame if ours.empty else pd.concat([ours, frame], ignore_index=True)


def record_files(path: str | PathLike[str] | None) -> list[Path]:
    path = DATA / "records" if path is None else Path(path).expanduser()
    figures = path / original.FIGURES.name
    return [figures] if figures.is_file() and not any(path.glob("*.jsonl*")) else files.files_at(path)


def to_frame(found: Sequence[Record]) -> pd.DataFrame:
    rows = map(_row, found, verdicts.judge(found))
    return _marked(pd.DataFrame(list(rows), columns=_STORED).astype(_DTYPES), CELL)


def _marked(frame: pd.DataFrame, cell: list[str]) -> pd.DataFrame:
    disagree = frame.drop_duplicates([*cell, "verdict", "told"]).duplicated(cell, keep=False)
    cells = frame.groupby(cell, dropna=False, sort=False).ngroup()
    return frame.assign(unstable=cells.isin(cells[disagree[disagree].index]))


def _row(record: Record, judgement: Judgement) -> tuple[Any, ...]:
    case, first = record.case, record.exchanges[0] if record.exchanges else None
    written = verdicts.written(record)
    wire = WIRES.get(record.wire)
    evidence = wire.endings(first.streamed).get(case.ending) if wire and first else None
    return (
        record.subject,
        record.version or None,
        record.wire,
        record.style,
        record.default_style,
        first.streamed if first else None,
        record.suite,
        case.shape,
        case.cut,
        case.offset,
        case.ending,
        evidence.grade if evidence else None,
        case.recover,
        record.repeat,
        judgement.verdict,
        judgement.told,
        record.caller.outcome if record.caller else None,
        judgement.reason or record.stopped or None,
        next((file.size for file in reversed(written) if file.final), None),
        len(written if case.tool else record.executions),
        len(record.exchanges),
        any(exchange.broken_history for exchange in record.exchanges),
        None if case.tool else verdicts.ran_twice(record),
        verdicts.ends_whole(record) if case.recover else None,
        bool(first and first.eager),
        record.seconds,
        record.time,
        record.isolation,
        record.digest,
        record.versions,
        record,
    )

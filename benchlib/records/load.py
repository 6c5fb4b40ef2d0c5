"""`benchlib.load`: from a path to the table of trials."""

from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd

from benchlib.errors import BenchError
from benchlib.paths import DATA
from benchlib.records import files, original_runs, store
from benchlib.records.columns import COLUMNS
from benchlib.records.format import Record
from benchlib.records.frame import finished, to_frame
from benchlib.subjects import roles


def load(path: str | PathLike[str] | None = None) -> pd.DataFrame:
    """Read a record file, a folder of them or a study's output. With no path, the published records.

    The original study's runs are read too, and their own fields follow our columns.
    """
    paths = record_files(path)
    theirs = list(filter(original_runs.owns, paths))
    records = files.read(*(path for path in paths if path not in theirs))
    ours = to_frame(records, partial(roles.look_up, folder=paths[0].parent))
    ours["subject"] = pd.Series(_names(records), dtype=ours["subject"].dtype)
    runs = [dict.fromkeys(COLUMNS) | run for run in original_runs.rows(theirs)]
    if theirs and not runs and not records:
        raise BenchError(f"{theirs[0]} holds no runs")
    if not runs:
        return ours
    frame = finished(pd.DataFrame(runs))
    return pd.concat([ours, frame], ignore_index=True) if records else frame


def _names(records: list[Record]) -> list[str]:
    """Only what was measured last is NAME@latest. An earlier latest goes by its version."""
    latest = sorted((one for one in records if one.subject.endswith(store.LATEST)), key=lambda one: one.time)
    newest = {record.subject: store.packages(record.versions) for record in latest}
    return [
        f"{record.subject.removesuffix(store.LATEST)}@{record.version}"
        if record.subject in newest and newest[record.subject] != store.packages(record.versions)
        else record.subject
        for record in records
    ]


def record_files(path: str | PathLike[str] | None) -> list[Path]:
    path = DATA / "records" if path is None else Path(path).expanduser()
    figures = path / original_runs.FIGURES.name
    return [figures] if figures.is_file() and not any(path.glob("*.jsonl*")) else files.files_at(path)

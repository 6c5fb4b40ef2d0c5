"""Records as a DataFrame: one row per trial, with its verdict."""

from collections.abc import Callable, Sequence

import pandas as pd

from benchlib.records import verdicts
from benchlib.records.columns import COLUMNS, Row
from benchlib.records.format import Record
from benchlib.subjects import roles
from benchlib.subjects.roles import About

CASE = ["shape", "cut", "ending", "recover", "lead"]


def to_frame(records: Sequence[Record], about: Callable[[str], About] = roles.look_up) -> pd.DataFrame:
    abouts = {name: about(name) for name in {record.subject for record in records}}
    rows = [
        Row(record, judgement, abouts[record.subject], record.exchanges[0] if record.exchanges else None)
        for record, judgement in zip(records, verdicts.judge(records), strict=True)
    ]
    values = {name: list(map(column.value, rows)) for name, column in COLUMNS.items()}
    return finished(pd.DataFrame(values, dtype=None if rows else object))


def finished(trials: pd.DataFrame) -> pd.DataFrame:
    typed = trials.astype({name: column.dtype for name, column in COLUMNS.items() if column.dtype})
    return typed.assign(unstable=unstable(typed))


def cells(trials: pd.DataFrame) -> "pd.Series[int]":
    """A number that the repeats of one trial share. Another release of a subject is no repeat."""
    # The original study has no styles, so `streamed` tells its rows apart.
    keys = [trials[name] for name in ("subject", "version", "digest", "wire", "style", *CASE)]
    return trials.groupby([*keys, trials["streamed"].where(trials["style"].isna())], dropna=False).ngroup()


def unstable(trials: pd.DataFrame) -> "pd.Series[bool]":
    results = trials[["verdict", "told", "bytes_written"]].assign(cell=cells(trials))
    distinct = results.drop_duplicates()["cell"]
    return results["cell"].isin(distinct[distinct.duplicated()])

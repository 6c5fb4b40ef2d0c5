"""Two sets of records, cell by cell. docs/original-study.md gives the rules."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

_MATCHED_ON = ["wire", "shape", "cut", "ending", "recover"]
_PER_SIDE = ["verdict", "told", "bytes", "outcome", "version", "versions"]
COLUMNS = [
    *("subject", "subject_b", "wire", "streamed", "style", "shape", "cut", "ending", "recover"),
    *(f"{name}_{side}" for name in _PER_SIDE for side in "ab"),
    *("agrees", "same_versions"),
]
_RUNTIMES = {"python", "node"}  # recorded beside the packages


@dataclass(frozen=True, eq=False)
class Cell:
    """The repeats of one trial, taken together."""

    subject: str
    style: str | None
    streamed: bool | None
    case: tuple[Any, ...]  # the values of _MATCHED_ON
    verdict: str  # "unstable" when the repeats disagree
    told: str | None
    bytes: int | None
    outcome: str | None
    version: str | None
    versions: dict[str, str]


class Matching(NamedTuple):
    both: pd.DataFrame
    only_a: list[Cell]
    only_b: list[Cell]


def compare(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """One row per cell that both hold. `subject` is its name in `a`."""
    return match(a, b).both


def match(a: pd.DataFrame, b: pd.DataFrame) -> Matching:
    cells_a, cells_b = _cells(a), _cells(b)
    partners = _partners({cell.subject for cell in cells_a}, {cell.subject for cell in cells_b})
    candidates = defaultdict(list)
    for cell in cells_b:
        candidates[cell.subject, cell.case].append(cell)
    pairs = [
        (left, right)
        for left in cells_a
        for right in candidates.get((partners.get(left.subject, ""), left.case), ())
        if _same_row(left, right)
    ]
    paired = {cell for pair in pairs for cell in pair}
    types = {"streamed": "boolean", "bytes_a": "Int64", "bytes_b": "Int64"}
    both = pd.DataFrame([_row(*pair) for pair in pairs], columns=COLUMNS)
    return Matching(
        both.astype(types | dict.fromkeys(("recover", "agrees", "same_versions"), "bool")),
        [cell for cell in cells_a if cell not in paired],
        [cell for cell in cells_b if cell not in paired],
    )


def _cells(frame: pd.DataFrame) -> list[Cell]:
    """An unsupported trial was never run, so it is not a cell."""
    names = ["subject", "style", "streamed", *_MATCHED_ON]
    names += ["verdict", "told", "bytes_written", "outcome", "version", "versions"]
    plain = frame.loc[frame.verdict != "unsupported", names].astype(object)
    groups = defaultdict(list)
    streams: dict[object, Any] = {}
    for trial in plain.where(plain.notna(), None).itertuples(index=False):
        # A trial that made no request does not know `streamed`; the rest of its row may.
        row = (trial.subject, trial.wire, trial.style, None if trial.style else trial.streamed)
        if trial.streamed is not None:
            streams[row] = trial.streamed
        groups[row, tuple(getattr(trial, name) for name in _MATCHED_ON)].append(trial)
    return [_cell(trials, streams.get(row), case) for (row, case), trials in groups.items()]


def _cell(trials: list[Any], streamed: bool | None, case: tuple[Any, ...]) -> Cell:
    results = {(trial.verdict, trial.told, trial.bytes_written) for trial in trials}
    verdict, told, size = results.pop() if len(results) == 1 else ("unstable", None, None)
    outcomes = [trial.outcome for trial in trials]
    packages = dict.fromkeys(name for trial in trials for name in trial.versions)
    return Cell(
        subject=trials[0].subject,
        style=trials[0].style,
        streamed=streamed,
        case=case,
        verdict=verdict,
        told=told,
        bytes=size,
        outcome="timeout" if "timeout" in outcomes else _joined(outcomes),
        version=_joined(trial.version for trial in trials),
        versions={name: _joined(trial.versions.get(name) for trial in trials) or "" for name in packages},
    )


def _joined(values: Iterable[str | None]) -> str | None:
    return " / ".join(sorted({value for value in values if value})) or None


def _partners(names_a: set[str], names_b: set[str]) -> dict[str, str]:
    """Equal names; then names that are equal, and alone on each side, without @VERSION or without +FIX."""
    partners = {name: name for name in names_a & names_b}
    for suffix in ("@.*", "[+@].*"):
        for name in names_a - partners.keys():
            kin_a, kin_b = (
                [other for other in names if re.sub(suffix, "", other) == re.sub(suffix, "", name)]
                for names in (names_a, names_b)
            )
            if len(kin_a) == len(kin_b) == 1:
                partners[name] = kin_b[0]
    return partners


def _same_row(a: Cell, b: Cell) -> bool:
    if a.style and b.style:
        return a.style == b.style
    return None in (a.streamed, b.streamed) or a.streamed == b.streamed


def _agrees(a: Cell, b: Cell) -> bool:
    return (
        a.verdict not in ("invalid", "unstable")
        and (a.verdict, a.bytes) == (b.verdict, b.bytes)
        and (None in (a.told, b.told) or a.told == b.told)
    )


def _same_versions(a: Cell, b: Cell) -> bool:
    """The main package counts under any name: the original calls @openai/codex "codex"."""
    shared = (a.versions.keys() & b.versions.keys()) - _RUNTIMES
    return bool(a.version) and a.version == b.version and all(a.versions[n] == b.versions[n] for n in shared)


def _row(a: Cell, b: Cell) -> dict[str, Any]:
    return {
        "subject": a.subject,
        "subject_b": b.subject,
        "streamed": b.streamed if a.streamed is None else a.streamed,
        "style": a.style or b.style,
        **dict(zip(_MATCHED_ON, a.case, strict=True)),
        **{
            f"{name}_{side}": getattr(cell, name) for name in _PER_SIDE for side, cell in (("a", a), ("b", b))
        },
        "agrees": _agrees(a, b),
        "same_versions": _same_versions(a, b),
    }

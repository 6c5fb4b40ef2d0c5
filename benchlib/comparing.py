"""Two sets of records, cell by cell. docs/original-study.md gives the rules."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from benchlib.records import frame
from benchlib.subjects.installers import RUNTIMES

_MATCHED_ON = ["wire", *frame.CASE]
_PER_SIDE = ["verdict", "told", "bytes", "outcome", "version", "versions"]
COLUMNS = [
    *("subject", "subject_b", "wire", "streamed", "style", *frame.CASE),
    *(f"{name}_{side}" for name in _PER_SIDE for side in "ab"),
    *("agrees", "same_versions"),
]


@dataclass(frozen=True, eq=False)
class Cell:
    """The repeats of one trial, taken together."""

    subject: str
    digest: str | None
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
    cells_a, cells_b, partners = _cells(a), _cells(b), _partners(a, b)
    candidates = defaultdict(list)
    for cell in cells_b:
        candidates[cell.subject, cell.case].append(cell)
    pairs = [
        (left, right)
        for left in cells_a
        for partner in partners.get(left.subject, ())
        for right in candidates.get((partner, left.case), ())
        if _same_row(left, right)
    ]
    # Two releases that are each on both sides are compared with themselves, not with one another.
    twins = {pair for pair in pairs if len({(cell.digest, cell.version) for cell in pair}) == 1}
    has_twin = {cell for pair in twins for cell in pair}
    pairs = [pair for pair in pairs if pair in twins or not has_twin.issuperset(pair)]
    paired = {cell for pair in pairs for cell in pair}
    types = {"streamed": "boolean", "bytes_a": "Int64", "bytes_b": "Int64"}
    both = pd.DataFrame([_row(*pair) for pair in pairs], columns=COLUMNS)
    return Matching(
        both.astype(types | dict.fromkeys(("recover", "agrees", "same_versions"), "bool")),
        [cell for cell in cells_a if cell not in paired],
        [cell for cell in cells_b if cell not in paired],
    )


def _cells(trials: pd.DataFrame) -> list[Cell]:
    """An unsupported trial was never run, so it is not a cell."""
    trials = trials[trials["verdict"] != "unsupported"].reset_index(drop=True)
    # A trial that made no request does not know `streamed`; the rest of its row may.
    usual = trials.groupby(["subject", "wire", "style"], dropna=False)["streamed"].transform("first")
    trials = trials.assign(streamed=trials["streamed"].fillna(usual), unstable=frame.unstable(trials))
    names = ["subject", "digest", "style", "streamed", *_MATCHED_ON, "unstable"]
    plain = trials[[*names, "verdict", "told", "bytes_written", "outcome", "version", "versions"]].astype(
        object
    )
    groups = defaultdict(list)
    for cell, trial in zip(frame.cells(trials), plain.where(plain.notna(), None).itertuples(), strict=True):
        groups[cell].append(trial)
    return list(map(_cell, groups.values()))


def _cell(trials: list[Any]) -> Cell:
    one, outcomes = trials[0], [trial.outcome for trial in trials]
    packages = dict.fromkeys(name for trial in trials for name in trial.versions)
    return Cell(
        one.subject,
        one.digest,
        one.style,
        one.streamed,
        tuple(getattr(one, name) for name in _MATCHED_ON),
        verdict="unstable" if one.unstable else one.verdict,
        told=None if one.unstable else one.told,
        bytes=None if one.unstable else one.bytes_written,
        outcome="timeout" if "timeout" in outcomes else _joined(outcomes),
        version=one.version,
        versions={name: _joined(trial.versions.get(name) for trial in trials) or "" for name in packages},
    )


def _joined(values: Iterable[str | None]) -> str | None:
    return " / ".join(sorted({value for value in values if value})) or None


def _partners(a: pd.DataFrame, b: pd.DataFrame) -> dict[str, list[str]]:
    """Equal names; then a subject and another release of it, or else a fix, where each side has one candidate.

    A release in `b` that is left over is compared with its subject in `a`.
    """
    sides = [set(side["subject"]) for side in (a, b)]
    built_on = pd.concat([side[["subject", "role", "parent"]].dropna() for side in (a, b)]).drop_duplicates()
    partners = {name: name for name in sides[0] & sides[1]}
    for links in (built_on[built_on["role"] == "release"], built_on):
        parents = dict(zip(links["subject"], links["parent"], strict=True))
        for name in sides[0] - partners.keys():
            kin_a, kin_b = (
                [
                    other
                    for other in names
                    if {other, parents.get(other, other)} & {name, parents.get(name, name)}
                ]
                for names in sides
            )
            if len(kin_a) == len(kin_b) == 1:
                partners[name] = kin_b[0]
    several = {name: [partner] for name, partner in partners.items()}
    for name, role, parent in built_on.itertuples(index=False):
        if role == "release" and parent in sides[0] and name in sides[1] - set(partners.values()):
            several.setdefault(parent, []).append(name)
    return several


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
    shared = (a.versions.keys() & b.versions.keys()) - RUNTIMES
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

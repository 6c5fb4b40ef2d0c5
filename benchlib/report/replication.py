"""Our cells beside the original study's."""

import pandas as pd

from benchlib import comparing, original
from benchlib.cases.suites import SUITES
from benchlib.records.states import NOT_MEASURED
from benchlib.report.selections import stock


def cells(trials: pd.DataFrame) -> pd.DataFrame:
    """Side `a` is the original, and side `b` is ours."""
    theirs = original.published()[0]
    ours = stock(trials)
    return comparing.compare(
        theirs, ours[ours["subject"].isin(theirs["subject"]) & (ours["suite"] != "sweep")]
    )


def summary(trials: pd.DataFrame) -> str:
    both, published = cells(trials), len(original.published()[0])
    if both.empty:
        return ""
    exact, substitute = both[both["same_versions"]], both[~both["same_versions"]]
    parts = [
        f"{part['agrees'].sum()} of {len(part)} at {kind} versions"
        for kind, part in (("its exact", exact), ("substitute", substitute))
        if len(part)
    ]
    measured = f"all {published}" if len(both) == published else f"{len(both)} of the {published}"
    agreeing = both["agrees"].sum()
    return f"We measured {measured} cells of the original study, and {agreeing} agree: {' and '.join(parts)}."


def side_by_side(trials: pd.DataFrame) -> pd.DataFrame:
    """The original's table. A cell shows both results where they differ in any way, a timeout included."""

    def result(cell: "pd.Series[str]", side: str) -> str:
        size = cell[f"bytes_{side}"]
        text = cell[f"verdict_{side}"].replace("-", " ")
        text = f"{size} B" if text.startswith("ran") and pd.notna(size) else text
        return text + (", timeout" if cell[f"outcome_{side}"] == "timeout" else "")

    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for _, cell in cells(trials).iterrows():
        theirs, ours = result(cell, "a"), result(cell, "b")
        version = (
            cell["version_b"]
            if cell["version_a"] == cell["version_b"]
            else f"{cell['version_b']} (theirs: {cell['version_a']})"
        )
        row = rows.setdefault(
            (cell["subject"], version, cell["wire"], "yes" if cell["streamed"] else "no"), {}
        )
        row[cell["ending"]] = ours if ours == theirs else f"{ours} (theirs: {theirs})"
    index = pd.MultiIndex.from_tuples(list(rows), names=["subject", "version", "wire", "streamed"])
    return (
        pd.DataFrame(list(rows.values()), index, list(SUITES["classic"].endings), dtype=object)
        .fillna(NOT_MEASURED)
        .sort_index()
    )

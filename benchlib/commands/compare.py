from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from benchlib import comparing, original
from benchlib.cases.case import LEADS
from benchlib.errors import UsageError
from benchlib.records.load import load
from benchlib.text import visible


def configure(parser: ArgumentParser) -> None:
    what = "a record file or folder, `published` (our records) or `original` (the original study's)"
    parser.add_argument("a", metavar="A", help=what)
    parser.add_argument("b", metavar="B", help="the same")


def run(arguments: Namespace) -> int:
    a, b = _side(arguments.a), _side(arguments.b)
    both, only_a, only_b = comparing.match(a, b)
    timed_out = (both.outcome_a == "timeout") | (both.outcome_b == "timeout")
    _show("Cells that differ", both[~both.agrees])
    _show("Cells that agree, with a timeout", both[both.agrees & timed_out])
    _show_versions(both[~both.agrees | ~both.same_versions])
    print(f"{both.agrees.sum()} of {len(both)} cells agree.")
    for versions, part in (("exact", both[both.same_versions]), ("substitute", both[~both.same_versions])):
        print(f"  at {versions} versions: {part.agrees.sum()} of {len(part)}")
    for side, cells in (("A", only_a), ("B", only_b)):
        counts = ", ".join(f"{name} {n}" for name, n in Counter(cell.subject for cell in cells).items())
        print(visible(f"Cells only in {side}: {len(cells)}" + (f" ({counts})" if cells else "")))
    if both.empty:
        raise UsageError(f"{arguments.a} and {arguments.b} have no cell in common, so nothing was compared")
    return 0 if both.agrees.all() else 1


def _side(name: str) -> pd.DataFrame:
    if name == "original" and not Path(name).exists():
        frame, source = original.published()
        print(source, end="\n\n")
        return frame
    return load(None if name == "published" and not Path(name).exists() else name)


def _show(heading: str, cells: pd.DataFrame) -> None:
    rows = [
        (
            _subject(cell),
            cell["wire"],
            cell["style"] or ("streamed" if cell["streamed"] else "not streamed"),
            cell["shape"],
            cell["cut"] or "",
            cell["ending"]
            + (", recover" if cell["recover"] else "")
            + ("" if cell["lead"] == LEADS[0] else f", after {cell['lead']}"),
            _result(cell, "a"),
            _result(cell, "b"),
        )
        for cell in _plain(cells)
    ]
    _table(heading, ["subject", "wire", "style", "shape", "cut", "ending", "A", "B"], rows)


def _show_versions(cells: pd.DataFrame) -> None:
    rows: dict[tuple[str, ...], None] = {}
    for cell in _plain(cells):
        a, b = cell["versions_a"], cell["versions_b"]
        rows[_subject(cell), "(main)", cell["version_a"] or "unknown", cell["version_b"] or "unknown"] = None
        for name in a:
            if name in b and (a[name], b[name]) != (cell["version_a"], cell["version_b"]):
                rows[_subject(cell), name, a[name], b[name]] = None
    _table("Versions", ["subject", "package", "A", "B"], list(rows))


def _plain(cells: pd.DataFrame) -> list[Any]:
    return list(cells.astype(object).where(cells.notna(), None).to_dict("records"))


def _subject(cell: dict[str, Any]) -> str:
    return " / ".join(dict.fromkeys((cell["subject"], cell["subject_b"])))


def _result(cell: dict[str, Any], side: str) -> str:
    verdict, size, told, outcome = (
        cell[f"{name}_{side}"] for name in ("verdict", "bytes", "told", "outcome")
    )
    parts = [
        verdict,
        "" if size is None else f"{size} bytes",
        f"told {told}" if told else "",
        "timeout" if outcome == "timeout" else "",
    ]
    release = f" at {cell[f'version_{side}']}" if cell["version_a"] != cell["version_b"] else ""
    return ", ".join(filter(None, parts)) + release


def _table(heading: str, columns: list[str], rows: list[Any]) -> None:
    if rows:
        cells = [[visible(text) for text in row] for row in rows]
        print(f"{heading}:\n{tabulate(cells, columns, disable_numparse=True)}\n")

"""The figures, in one style. States differ in lightness and by a word or a pattern, never by hue alone."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from benchlib import outputs
from benchlib.cases.shapes import argument_texts
from benchlib.records.states import NOT_MEASURED, STATES
from benchlib.report import tables
from benchlib.report.selections import stock
from benchlib.subjects.catalog import short_hash
from benchlib.text import visible

if TYPE_CHECKING:
    from IPython.display import DisplayObject

WIDTH = 9.0  # inches; at page width that leaves 9-point text at about 12 pixels
_STYLE = {
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "text.parse_math": False,
    "hatch.linewidth": 0.6,
    "svg.hashsalt": "cutoff-study",
}


@dataclass(frozen=True)
class Look:
    fill: str
    ink: str = "#1a1a1a"
    hatch: str = ""  # for marks too small to hold a word


LOOKS = {
    "ran it": Look("#8f1d14", "white"),
    "invalid": Look("#111111", "white", "xxx"),
    "timeout": Look("#7a68a6", "white", "\\\\\\"),
    "refused": Look("#e7a5c4", hatch="|||"),
    "silent": Look("#f0a030", hatch="///"),
    "step limit": Look("#f7d9a0", hatch="\\\\"),
    "repaired": Look("#d9776b", hatch="---"),
    "model told": Look("#b3d3ea", hatch=".."),
    "caller told": Look("#e8f1f8"),
    "recovered": Look("#c5e0c0", hatch="oo"),
    "whole": Look("#e3efe0"),
    "unsupported": Look("#dddddd", "#555555", "++"),
    NOT_MEASURED: Look("white", "#808080"),
}


def draw_matrix(table: pd.DataFrame) -> Figure:
    figure, axes = _canvas(
        "What each agent does with a tool call that was cut off", table, 0.225, top=0.95, bottom=1.0
    )
    sides = list(dict.fromkeys(side for side, _ in table.columns))
    places = [index + 0.25 * sides.index(side) for index, (side, _) in enumerate(table.columns)]
    _cells(axes, table, places, [ending for _, ending in table.columns], _wrapped)
    for side in sides:
        own = [place for place, column in zip(places, table.columns, strict=True) if column[0] == side]
        axes.text((own[0] + own[-1] + 1) / 2, -1.35, side, ha="center", weight="bold")
    _legend(figure, _states_in(table), hatched=False)
    return figure


def draw_fixes(table: pd.DataFrame) -> Figure:
    figure, axes = _canvas(
        "Before and after each fix: the worst result over wires and styles",
        table,
        0.23,
        top=0.85,
        bottom=1.0,
        left=1.6,
    )
    headings = [
        ending.replace("token ", "token\n")
        .replace("with ", "with\n")
        .replace("-", "-\n", 1)
        .replace("any ", "any\n")
        .replace("count ", "count\n")
        .replace("limit, with", "with")
        for ending in table.columns
    ]
    _cells(
        axes,
        table,
        list(range(len(headings))),
        headings,
        lambda cell: _wrapped(cell.replace(" told", "").replace(" + timeout", " +T")),
    )
    axes.set_yticks(
        axes.get_yticks(), [f"+ {visible(fix)}" if fix else visible(name) for name, fix in table.index]
    )
    for row, ((_, fix), label) in enumerate(zip(table.index, axes.get_yticklabels(), strict=True)):
        if not fix:
            label.set_fontweight("bold")
            axes.axhline(row, color="#1a1a1a", linewidth=0.8)
    _legend(figure, _states_in(table), hatched=False)
    return figure


def draw_told(table: pd.DataFrame) -> Figure:
    figure, axes = _canvas(
        "Who hears about a cut call, over all wires, styles and endings", table, 0.225, top=0.55, bottom=1.45
    )
    for row, (_, counts) in enumerate(table.iterrows()):
        shares = counts / counts.sum()
        for state, start in (shares.cumsum() - shares)[shares > 0].items():
            _bar(axes, str(state), start, shares[state], row)
        axes.text(1.01, row + 0.5, str(counts.sum()), va="center", color="#555555")
    axes.set_xlim(0, 1.05)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
    axes.set_xlabel("Share of the subject's trials (their number is on the right). Not a probability.")
    _legend(figure, table.columns)
    return figure


def draw_cut_points(table: pd.DataFrame, shape: str = "options") -> Figure:
    table = table.set_axis([" · ".join(row) for row in table.index])
    table = table.loc[(table == "ran it").sum(axis=1).sort_values(ascending=False, kind="stable").index]
    figure, axes = _canvas(
        "The result of a cut at each character of the arguments",
        table,
        0.18,
        top=0.8,
        bottom=1.45,
        left=3.9,
    )
    for row, (_, states) in enumerate(table.iterrows()):
        for state, run in groupby(states.items(), key=lambda cell: cell[1]):
            offsets = [int(str(offset)) for offset, _ in run]
            _bar(axes, state, offsets[0], offsets[-1] - offsets[0] + 1, row)
    text = argument_texts(shape)[-1]
    starts = {name: text.index(f'"{name}"') for name in json.loads(text)}
    for (name, start), end in zip(starts.items(), [*list(starts.values())[1:], len(text)], strict=True):
        axes.axvline(start, color="#1a1a1a", linewidth=0.6)
        axes.text((start + end) / 2, -0.4, name, ha="center", family="monospace", size=8)
    axes.set_xlim(0, len(text))
    axes.set_xlabel("Characters of the arguments that were sent")
    _legend(figure, _states_in(table))
    return figure


FIGURES: dict[str, tuple[Callable[[pd.DataFrame], pd.DataFrame], Callable[[pd.DataFrame], Figure]]] = {
    "matrix": (tables.matrix, draw_matrix),
    "told": (tables.told, draw_told),
    "cut-points": (lambda trials: tables.sweep(stock(trials)), draw_cut_points),
    "file-cut-points": (
        lambda trials: tables.sweep(trials, "file"),
        lambda table: draw_cut_points(table, "file"),
    ),
    "fixes": (tables.fixes, draw_fixes),
}
_KINDS = ("png", "svg")
FILES = [f"figures/{name}.{kind}" for name in FIGURES for kind in _KINDS]


def fingerprint(table: pd.DataFrame) -> str:
    """Stored in each image. Pixels vary with matplotlib's version; this varies only with what is drawn."""
    return short_hash(table.to_csv().encode(), Path(__file__).read_bytes())


def show(name: str, trials: pd.DataFrame, out: str | Path = "") -> "DisplayObject":
    """Draw a figure for a notebook, and save it under OUT/figures as PNG and SVG if `out` is given."""
    from IPython.display import Image, Markdown

    tabulate, draw = FIGURES[name]
    table = tabulate(trials)
    if table.empty:
        for kind in _KINDS if out else ():
            outputs.remove(Path(out), f"figures/{name}.{kind}")
        return Markdown("*These records hold no trials for this figure.*")  # type: ignore[no-untyped-call]
    images = {kind: BytesIO() for kind in (_KINDS if out else _KINDS[:1])}
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = draw(table)
        for kind, image in images.items():
            metadata = {"Description": fingerprint(table)} | (
                {"Date": None, "Creator": None} if kind == "svg" else {"Software": None}
            )
            figure.savefig(image, format=kind, dpi=160, metadata=metadata)
            if out:
                outputs.write(Path(out), f"figures/{name}.{kind}", image.getvalue())
    return Image(images["png"].getvalue(), width=880, alt=figure.texts[0].get_text())  # type: ignore[no-untyped-call]


def _wrapped(cell: str) -> str:
    return cell.replace(" ", "\n") if cell == NOT_MEASURED else cell


def _canvas(
    title: str, table: pd.DataFrame, row_height: float, top: float, bottom: float, left: float = 2.65
) -> tuple[Figure, Axes]:
    height = top + row_height * len(table) + bottom
    figure = Figure(figsize=(WIDTH, height), facecolor="white")
    figure.text(0.1 / WIDTH, 1 - 0.12 / height, title, size=12, weight="bold", va="top")
    axes = figure.add_axes(
        (left / WIDTH, bottom / height, 1 - (left + 0.1) / WIDTH, 1 - (top + bottom) / height)
    )
    axes.set_ylim(len(table), 0)
    axes.set_yticks([row + 0.5 for row in range(len(table))], [visible(str(name)) for name in table.index])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure, axes


def _cells(
    axes: Axes, table: pd.DataFrame, places: list[float], headings: list[str], word: Callable[[str], str]
) -> None:
    for row, (_, cells) in enumerate(table.iterrows()):
        for place, cell in zip(places, cells, strict=True):
            look = LOOKS[cell.partition(" + ")[0]]
            axes.add_patch(
                Rectangle((place, row), 1, 1, facecolor=look.fill, edgecolor="white", linewidth=1.5)
            )
            text = word(cell)
            size = 6 if "\n" in text else 8.5 if len(text) * len(places) < 80 else 7.5
            weight = "bold" if cell in ("ran it", "silent") else "normal"
            axes.text(
                place + 0.5,
                row + 0.54,
                text,
                color=look.ink,
                size=size,
                weight=weight,
                ha="center",
                va="center",
            )
    axes.set_xlim(0, places[-1] + 1)
    axes.set_xticks([place + 0.5 for place in places], headings, size=8 if len(places) < 12 else 7)
    axes.xaxis.set_ticks_position("top")
    axes.tick_params(length=0)


def _bar(axes: Axes, state: str, start: float, width: float, row: int) -> None:
    look = LOOKS[state]
    axes.add_patch(
        Rectangle(
            (start, row + 0.1),
            width,
            0.8,
            facecolor=look.fill,
            hatch=look.hatch,
            edgecolor="#666666",
            linewidth=0.3,
        )
    )


def _states_in(table: pd.DataFrame) -> set[str]:
    return {state for cell in table.to_numpy().flat for state in cell.split(" + ")}


def _legend(figure: Figure, states: Iterable[str], hatched: bool = True) -> None:
    present = set(states)
    handles = [
        Patch(
            facecolor=look.fill,
            hatch=look.hatch if hatched else "",
            edgecolor="#666666",
            linewidth=0.3,
            label=f"{state}: {STATES[state]}",
        )
        for state, look in LOOKS.items()
        if state in present
    ]
    figure.legend(handles=handles, loc="lower left", ncols=2, frameon=False, fontsize=8, columnspacing=1)

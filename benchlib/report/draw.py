"""Two kinds of figure, in one style. States differ in lightness and by a word or a pattern, never by hue alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from textwrap import fill
from typing import TYPE_CHECKING

import pandas as pd

from benchlib.records.states import NOT_MEASURED, STATES
from benchlib.text import visible

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 9.0  # inches; at page width that leaves 9-point text at about 12 pixels
STYLE = {
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "text.parse_math": False,
    "hatch.linewidth": 0.6,
    "svg.hashsalt": "cutoff-study",
}
_GAP = 0.25  # between groups of columns


@dataclass(frozen=True)
class Look:
    fill: str
    ink: str = "#1a1a1a"
    hatch: str = ""  # for marks too small to hold a word


LOOKS = {
    "ran it": Look("#8f1d14", "white"),
    "ran it*": Look("#c8503f", "white"),
    "ran intact": Look("#e8a79e", hatch="---"),
    "invalid": Look("#111111", "white", "xxx"),
    "silent": Look("#f0a030", hatch="///"),
    "step limit": Look("#f7d9a0", hatch="\\\\"),
    "timeout": Look("#7a68a6", "white", "\\\\\\"),
    "refused": Look("#e7a5c4", hatch="|||"),
    "model told": Look("#b3d3ea", hatch=".."),
    "caller told": Look("#e8f1f8"),
    "recovered": Look("#c5e0c0", hatch="oo"),
    "whole": Look("#e3efe0"),
    "unsupported": Look("#dddddd", "#555555", "++"),
    NOT_MEASURED: Look("white", "#808080"),
}
_MEANINGS = STATES | {"ran it*": "the same, but only a tool whose parameters are all optional"}
DAGGER = " †"  # after a state or a name: it rests on an ending that we constructed


def grid(table: pd.DataFrame, title: str, row_height: float = 0.235) -> "Figure":
    """A word in each cell. Columns are pairs of a group and a heading. A row named "+ …" belongs to the one above."""
    figure, axes = _canvas(title, table, row_height, top=1.15, left=2.7, hatched=False)
    groups = list(dict.fromkeys(group for group, _ in table.columns))
    places = [index + _GAP * groups.index(group) for index, (group, _) in enumerate(table.columns)]
    for row, (name, states) in enumerate(table.iterrows()):
        for place, state in zip(places, states, strict=True):
            look = LOOKS[state.removesuffix(DAGGER)]
            axes.fill_between([place, place + 1], row, row + 1, fc=look.fill, ec="white", lw=1.5)
            weight = "bold" if state.startswith(("ran it", "silent")) else "normal"
            word = "-" if state == NOT_MEASURED else state
            axes.text(
                place + 0.5, row + 0.54, word, c=look.ink, size=7.5, weight=weight, ha="center", va="center"
            )
        if str(name).startswith("+ ") and not str(table.index[row - 1]).startswith("+ "):
            axes.axhline(row - 1, color="#1a1a1a", linewidth=0.8)
            axes.get_yticklabels()[row - 1].set_fontweight("bold")
    for group in groups:
        own = [place for place, column in zip(places, table.columns, strict=True) if column[0] == group]
        middle = ((own[0] + own[-1] + 1) / 2, 0)
        axes.annotate(group, middle, (0, 32), textcoords="offset points", ha="center", weight="bold")
    axes.set_xlim(0, places[-1] + 1)
    headings = [fill(heading, 9, break_long_words=False) for _, heading in table.columns]
    axes.set_xticks([place + 0.5 for place in places], headings, size=7.5)
    axes.xaxis.set_ticks_position("top")
    axes.tick_params(length=0)
    return figure


def strips(table: pd.DataFrame, title: str, marks: Mapping[str, int]) -> "Figure":
    """Columns are offsets into a text, and `marks` says where each of its parts starts."""
    figure, axes = _canvas(title, table, 0.19, top=0.75, left=3.9, hatched=True)
    for row, (_, states) in enumerate(table.iterrows()):
        for state, run in groupby(states.items(), key=lambda cell: cell[1]):
            offsets, look = [int(str(offset)) for offset, _ in run], LOOKS[state]
            span = [offsets[0], offsets[-1] + 1]
            axes.fill_between(
                span, row + 0.1, row + 0.9, fc=look.fill, hatch=look.hatch, ec="#666666", lw=0.3
            )
    end = int(max(table.columns)) + 1
    for (name, start), stop in zip(marks.items(), [*list(marks.values())[1:], end], strict=True):
        axes.axvline(start, color="#1a1a1a", linewidth=0.6)
        axes.text((start + stop) / 2, -0.4, name, ha="center", family="monospace", size=8)
    axes.set_xlim(0, end)
    axes.set_xlabel("Characters of the call that arrived")
    return figure


def _canvas(
    title: str, table: pd.DataFrame, row_height: float, top: float, left: float, hatched: bool
) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure

    cells = set(table.to_numpy().flat)
    states = [state for state in LOOKS if cells & {state, state + DAGGER}]
    daggered = any(str(text).endswith(DAGGER) for text in (*cells, *table.index))
    bottom = 0.25 + 0.175 * (len(states) + daggered) + 0.45 * hatched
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
    _legend(figure, states, hatched, daggered)
    return figure, axes


def _legend(figure: "Figure", states: Iterable[str], hatched: bool, daggered: bool) -> None:
    from matplotlib.patches import Patch

    handles = [
        Patch(
            facecolor=LOOKS[state].fill,
            hatch=LOOKS[state].hatch * hatched,
            edgecolor="#666666",
            linewidth=0.3,
            label=f"{state}: {_MEANINGS[state]}",
        )
        for state in states
    ]
    handles += [
        Patch(visible=False, label=f"{DAGGER.strip()} under an ending that we constructed")
    ] * daggered
    figure.legend(handles=handles, loc="lower left", frameon=False, fontsize=8)

"""HTML for the notebooks: a trial's evidence, endings side by side, and the explorer."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import ipywidgets as widgets
import pandas as pd

from benchlib.cases.case import Case
from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import CLASSIC_CUT, find_offset
from benchlib.records.format import Exchange, Record
from benchlib.records.replay import rebuilt
from benchlib.report.evidence import evidence, sent
from benchlib.text import visible
from benchlib.wires import WIRES

MAX_CHOICES = 300
LIMIT = 1024  # the tokens that the request in `anatomy` asks for at most
_ANY = "any"
# A reversed column starts scrolled to its end, which is where a cut is.
_PRE = (
    "display:flex;flex-direction:column-reverse;max-height:24em;overflow:auto;"
    "white-space:pre-wrap;word-break:break-all;font-size:12px;line-height:1.35;margin:0"
)


class Panels:
    """Titled blocks of text, which a notebook shows in a grid."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts

    def _repr_html_(self) -> str:
        blocks = "".join(
            f'<div><b>{escape(title)}</b><pre style="{_PRE}">{escape(text)}</pre></div>'
            for title, text in self.texts.items()
        )
        grid = "display:grid;grid-template-columns:repeat(auto-fit,minmax(24em,1fr));gap:1em"
        # The classes keep MathJax from reading a subject's dollar signs as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{grid}">{blocks}</div>'

    def __repr__(self) -> str:
        return "\n\n".join(f"{title}\n{text}" for title, text in self.texts.items())


def trial(row: "pd.Series[str]") -> Panels:
    """The evidence behind one row of `benchlib.load()`."""
    record = row.get("record")
    if isinstance(record, Record):
        return Panels(evidence(record))
    return Panels({"As the original study published it": visible(row.dropna().to_string())})


def anatomy(wire: str, endings: Iterable[str] | None = None, streamed: bool = True, last: int = 3) -> Panels:
    """How each ending finishes on the wire, at the classic cut."""
    graded = WIRES[wire].endings(streamed)
    offset = find_offset(CLASSIC_CUT, "file")
    return Panels(
        {
            f"{ending} ({graded[ending].grade})": sent(
                rebuilt(
                    wire,
                    Case("file", ending, CLASSIC_CUT, offset),
                    Exchange(streamed, ending, usage=True, limit=LIMIT),
                ),
                last,
            )
            for ending in endings or [ending for ending in ENDINGS if ending in graded]
        }
    )


def _label(row: "pd.Series[Any]") -> str:
    words = row[["subject", "wire", "style", "shape", "cut", "ending", "verdict", "told", "outcome"]].dropna()
    extras = {"with recover": row["recover"], f"repeat {row['repeat']}": row["repeat"] > 1}
    return " · ".join([*map(str, words), *(word for word, applies in extras.items() if applies)])


def explorer(sources: Mapping[str, pd.DataFrame]) -> widgets.Widget:
    """Filters, a list of the trials that match, and the evidence for the chosen one."""
    trials = pd.concat([frame.assign(source=name) for name, frame in sources.items()], ignore_index=True)
    filters = {
        name: widgets.Dropdown(description=name, options=[_ANY, *sorted(trials[name].dropna().unique())])
        for name in ("source", "subject", "wire", "shape", "ending", "verdict")
    }
    count, shown = widgets.Label(), widgets.HTML()
    choices = widgets.Select(rows=8, layout={"width": "100%"})

    def list_matches(_: object = None) -> None:
        matches = trials
        for name, choice in filters.items():
            if choice.value != _ANY:
                matches = matches[matches[name] == choice.value]
        count.value = f"{len(matches):,} trials match" + (
            f"; the first {MAX_CHOICES} are listed" if len(matches) > MAX_CHOICES else ""
        )
        listed = matches.head(MAX_CHOICES)
        choices.options = [(_label(row), index) for index, row in listed.iterrows()]
        choices.index = 0 if len(listed) else None
        show_choice()

    def show_choice(_: object = None) -> None:
        shown.value = "" if choices.value is None else trial(trials.loc[choices.value])._repr_html_()

    for choice in filters.values():
        choice.observe(list_matches, "value")
    choices.observe(show_choice, "value")
    list_matches()
    return widgets.VBox(
        [widgets.Box(list(filters.values()), layout={"flex_flow": "row wrap"}), count, choices, shown]
    )

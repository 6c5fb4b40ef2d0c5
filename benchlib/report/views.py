"""A trial's evidence in a notebook, and the explorer that finds one."""

from collections.abc import Mapping
from html import escape
from typing import Any

import ipywidgets as widgets
import pandas as pd

from benchlib.records.format import Record
from benchlib.report.evidence import evidence
from benchlib.report.show import Shown
from benchlib.text import visible

PAGE = 200
FILTERS = ("subject", "wire", "style", "shape", "cut", "ending", "lead", "verdict")
_ANY, _AN_OFFSET = "any", "(an offset)"
_PRE = "max-height:16em;overflow:auto;white-space:pre-wrap;word-break:break-all;font-size:12px;margin:0"
# A reversed column starts scrolled to its end, which is where a cut is.
_FROM_THE_END = ";display:flex;flex-direction:column-reverse"


def trial(row: "pd.Series[Any]") -> Shown:
    """The evidence behind one row of `benchlib.load()`."""
    record = row.get("record")
    if isinstance(record, Record):
        texts = evidence(record)
    else:
        texts = {"As the original study published it": visible(row.dropna().to_string())}
    blocks = "".join(
        f'<div><b>{escape(title)}</b><pre style="{_PRE}{_FROM_THE_END * title.startswith(("Bytes", "Arguments"))}">'
        f"{escape(text)}</pre></div>"
        for title, text in texts.items()
    )
    grid = "display:grid;grid-template-columns:repeat(auto-fit,minmax(min(24em,100%),1fr));gap:1em;line-height:1.35"
    # The classes keep MathJax from reading a subject's dollar signs as formulas.
    html = f'<div class="tex2jax_ignore mathjax_ignore" style="{grid}">{blocks}</div>'
    return Shown({"text/html": html, "text/plain": "\n\n".join(map("\n".join, texts.items()))})


def explorer(sources: Mapping[str, pd.DataFrame]) -> widgets.Widget:
    """One source at a time: filters, the trials that match a page at a time, and the chosen one's evidence."""
    source = widgets.Dropdown(description="source", options=list(sources))
    filters = {name: widgets.Dropdown(description=name, options=[_ANY]) for name in FILTERS}
    page = widgets.BoundedIntText(1, min=1, description="page")
    count, shown = widgets.Label(), widgets.HTML()
    choices = widgets.Select(rows=8, layout={"width": "100%"})
    keys = {name: _keys(trials) for name, trials in sources.items()}

    def fill_menus(_: object = None) -> None:
        for name, menu in filters.items():
            menu.value = _ANY
            menu.options = [_ANY, *sorted(keys[source.value][name].dropna().unique())]
            menu.value = _ANY
        list_matches()

    def list_matches(_: object = None) -> None:
        matches = keys[source.value]
        for name, menu in filters.items():
            matches = matches if menu.value in (_ANY, None) else matches[matches[name] == menu.value]
        page.max = max(1, -(-len(matches) // PAGE))
        count.value = f"{len(matches):,} trials match" + f", on {page.max} pages" * (page.max > 1)
        places = matches.index[(page.value - 1) * PAGE : page.value * PAGE]
        choices.options = [(_label(sources[source.value].iloc[place]), place) for place in places]
        choices.index = 0 if len(places) else None
        show_choice()

    def show_choice(_: object = None) -> None:
        row = None if choices.value is None else sources[source.value].iloc[choices.value]
        shown.value = "" if row is None else trial(row).forms["text/html"]

    source.observe(fill_menus, "value")
    for control in (*filters.values(), page):
        control.observe(list_matches, "value")
    choices.observe(show_choice, "value")
    fill_menus()
    controls = widgets.Box([source, *filters.values(), page], layout={"flex_flow": "row wrap"})
    return widgets.VBox([controls, count, choices, shown])


def _keys(trials: pd.DataFrame) -> pd.DataFrame:
    keys = trials[list(FILTERS)].reset_index(drop=True).astype("string")
    return keys.assign(cut=keys["cut"].str.replace(r"^\d+$", _AN_OFFSET, regex=True))


def _label(row: "pd.Series[Any]") -> str:
    words = row[["subject", "wire", "style", "shape", "cut", "ending", "verdict", "told", "outcome"]].dropna()
    extras = {
        f"after {row['lead']}": row["lead"] in ("text", "reasoning"),
        "with recover": row["recover"],
        f"repeat {row['repeat']}": row["repeat"] > 1,
    }
    return " · ".join([*map(str, words), *(word for word, applies in extras.items() if applies)])

"""What a notebook's cell ends with: a sentence, a table or a figure. Text from the records stays text."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from io import BytesIO
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

import pandas as pd

from benchlib import outputs
from benchlib.report import draw
from benchlib.subjects.catalog import short_hash
from benchlib.text import markdown, visible

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_NAMED = 3


@dataclass
class Shown:
    """The same thing in each form that a front end may want."""

    forms: dict[str, Any]
    metadata: dict[str, Any] | None = None

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.forms, self.metadata or {}


def say(*paragraphs: str) -> Shown:
    """Markdown. Pass names from the records through `names`."""
    text = "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs if paragraph)
    return Shown({"text/markdown": text, "text/plain": text})


def names(items: Iterable[object]) -> str:
    """Each once, in alphabetical order, as a sentence would list them."""
    return listed(map(markdown, sorted(set(map(str, items)), key=str.lower)))


def listed(items: Iterable[str]) -> str:
    *most, last = list(items) or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def not_measured(what: str, options: str, subjects: Iterable[str]) -> str:
    """The sentence that stands where a result would, with the command that gives one."""
    wanted = sorted(set(subjects))
    some = " ".join(map(quote, wanted)) if 0 < len(wanted) <= _MAX_NAMED else "SUBJECT…"
    command = " ".join(visible(f"benchlib study {some} {options}").replace("`", "'").split())
    return f"**Not measured:** {what}. `{command}` measures that."


def table(frame: pd.DataFrame, if_empty: str) -> Shown:
    """States get their colours. `if_empty` must say whether that means none, or not measured."""
    if frame.empty:
        return say(if_empty)
    head, *rows = _rows(frame)
    lines = ["".join(f'<th style="text-align:left">{escape(name)}</th>' for name in head)]
    lines += ["".join(map(_cell, row)) for row in rows]
    # The classes keep MathJax from reading a subject's dollar signs as formulas.
    html = '<table class="tex2jax_ignore mathjax_ignore">\n<tr>{}</tr>\n</table>'.format(
        "</tr>\n<tr>".join(lines)
    )
    return Shown({"text/html": html, "text/markdown": markdown_table(frame), "text/plain": "A table."})


def markdown_table(frame: pd.DataFrame) -> str:
    head, *rows = ([markdown(cell) for cell in row] for row in _rows(frame))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def figure(
    kind: Callable[..., "Figure"],
    frame: pd.DataFrame,
    title: str,
    *,
    name: str,
    out: str | Path,
    **options: Any,
) -> Shown:
    """Draw `frame` as `draw.grid` or `draw.strips`. With `out`, also save OUT/figures/NAME.png and .svg."""
    from matplotlib import rc_context

    # Pixels vary with matplotlib's version. This varies only with what is drawn.
    fingerprint = short_hash(f"{title}{options}{frame.to_csv()}".encode(), Path(draw.__file__).read_bytes())
    unwanted = {"png": {"Software": None}, "svg": {"Date": None, "Creator": None}}
    images = {suffix: BytesIO() for suffix in (unwanted if out else ["png"])}
    with rc_context(draw.STYLE):  # type: ignore[arg-type]
        drawn = kind(frame, title, **options)
        for suffix, image in images.items():
            drawn.savefig(
                image, format=suffix, dpi=160, metadata={"Description": fingerprint} | unwanted[suffix]
            )
            if out:
                outputs.write(Path(out), f"figures/{name}.{suffix}", image.getvalue())
    forms = {"image/png": images["png"].getvalue(), "text/plain": f"{title} ({fingerprint})"}
    return Shown(forms, {"image/png": {"width": 880, "alt": title}})


def _rows(frame: pd.DataFrame) -> list[list[str]]:
    frame = frame.reset_index(drop=not any(frame.index.names)).astype(object)
    rows = (frame.columns, *frame.where(frame.notna(), "").to_numpy())
    return [[visible(str(cell)) for cell in row] for row in rows]


def _cell(text: str) -> str:
    look = draw.LOOKS.get(text.partition(":")[0].partition(" + ")[0].removesuffix(draw.DAGGER))
    colours = f";background:{look.fill};color:{look.ink}" if look else ""
    return f'<td style="text-align:left{colours}">{escape(text)}</td>'

"""report.html: the write-up, every trial with its evidence, and the executed notebooks, in one offline file."""

import base64
import gzip
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import nbformat
import pandas as pd
from markdown_it import MarkdownIt
from nbconvert import HTMLExporter

from benchlib.report.evidence import evidence
from benchlib.report.figures import LOOKS
from benchlib.report.selections import with_states
from benchlib.report.writeup import TEMPLATES

COLUMNS = [
    "subject",
    "wire",
    "style",
    "shape",
    "cut",
    "ending",
    "lead",
    "evidence",
    "recover",
    "state",
    "verdict",
    "told",
    "outcome",
    "bytes_written",
]


def render(trials: pd.DataFrame, pages: Mapping[str, str], out: Path, notebooks: Sequence[Path]) -> str:
    cells = [cell for path in notebooks for cell in nbformat.read(path, 4).cells]  # type: ignore[no-untyped-call]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    exporter = HTMLExporter(  # type: ignore[no-untyped-call]
        template_name="basic",
        template_file="report.html.j2",
        extra_template_paths=[str(TEMPLATES)],
        exclude_input=True,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    articles = {Path(name).stem: _page_html(text, out) for name, text in pages.items()}
    resources = {"articles": articles, "trials": _packed(trials), "looks": LOOKS}
    return exporter.from_notebook_node(nbformat.v4.new_notebook(cells=cells), resources)[0]  # type: ignore[no-untyped-call]


def _page_html(text: str, out: Path) -> str:
    def embed(match: re.Match[str]) -> str:
        return f'<img src="data:image/png;base64,{base64.b64encode((out / match[1]).read_bytes()).decode()}"'

    html = MarkdownIt("commonmark", {"html": False}).enable("table").render(text)
    # The pages link to each other by anchor here, and the manual is not in this file.
    html = re.sub(r'<a href="(\w+)\.md(#[\w-]+)?">', r'<a href="#\1">', html)
    html = re.sub(r'<a href="(docs/[^"]+)">(.*?)</a>', r"\2 (<code>\1</code>)", html)
    return re.sub(r'<img src="(figures/[\w-]+\.png)"', embed, html)


def _packed(trials: pd.DataFrame) -> str:
    """Rows of indexes into one list of strings, gzipped: most evidence is shared by many trials."""
    strings: dict[str, int] = {}
    cells = with_states(trials)[COLUMNS].astype("string").fillna("").to_numpy().tolist()
    titles: list[str] = []
    rows = []
    for row, record in zip(cells, trials["record"], strict=True):
        sections = evidence(record, last_frames=4)
        titles = titles or list(sections)
        rows.append([strings.setdefault(text, len(strings)) for text in (*row, *sections.values())])
    data = {"columns": COLUMNS, "titles": titles, "strings": list(strings), "rows": rows}
    return base64.b64encode(gzip.compress(msgspec.json.encode(data), 6, mtime=0)).decode()

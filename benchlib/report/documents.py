"""The Markdown of a run: its summary, its page of products, and its appendix of tables."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from mdit_py_plugins.anchors.index import slugify, unique_slug

from benchlib.records.states import STATES
from benchlib.report import replication, show, tables
from benchlib.report.annotate import SITUATIONS
from benchlib.report.products import Product
from benchlib.subjects import roles
from benchlib.subjects.manifest import Report
from benchlib.text import markdown

TEMPLATES = Path(__file__).with_name("templates")
SUMMARY, PRODUCTS, APPENDIX = "writeup.md", "subjects.md", "appendix.md"

_APPENDIX_OPENING = """\
# Appendix

The long tables, as the notebooks work them out. [Results by product](subjects.md) explains the words, and
[the method](docs/method.md#endings) the endings."""


def products(trials: pd.DataFrame, folder: Path | None = None) -> list[Product]:
    """`folder` holds the records, and beside them the notes of subjects that were given by path."""
    notes, taken = cache(lambda subject: roles.look_up(subject, folder).notes), set[str]()
    groups = sorted(trials.groupby("product"), key=lambda group: str(group[0]).lower())
    return [Product(str(title), unique_slug(slugify(str(title)), taken), own, notes) for title, own in groups]


def summary(trials: pd.DataFrame, found: list[Product], not_measured: Mapping[str, str], figure: bool) -> str:
    return _filled(
        "summary.md.j2",
        trials=trials,
        products=found,
        not_measured=not_measured,
        figure=figure,
        agreement=replication.summary(trials),
    )


def by_product(found: list[Product]) -> str:
    return _filled("subjects.md.j2", products=found, states=STATES, situations=SITUATIONS, tables=tables)


def appendix(notebooks: Iterable[Mapping[str, Any]]) -> str:
    """The cells that are tagged for it, from executed notebooks."""
    parts = [_APPENDIX_OPENING]
    for cell in (cell for notebook in notebooks for cell in notebook["cells"]):
        if "appendix" in cell["metadata"].get("tags", ()):
            shown = [
                output["data"]["text/markdown"] for output in cell.get("outputs", ()) if "data" in output
            ]
            parts += shown or [cell["source"]]
    return "\n\n".join(parts) + "\n"


def _filled(template: str, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "text": markdown,
        "note": _note,
        "names": show.names,
        "table": show.markdown_table,
        "link": _link,
        "n": "{:,}".format,
    }
    return environment.get_template(template).render(values).strip() + "\n"


def _note(text: str) -> str:
    """A note in a manifest is already Markdown. It names a page of the manual as `benchlib check` prints it."""
    return re.sub(r"(?<!\]\()docs/[\w-]+\.md", r"[\g<0>](\g<0>)", " ".join(text.split()))


def _link(report: Report) -> str:
    url = report.url
    name = "#".join(url.split("/")[-3::2]) if re.search(r"/(issues|pull)/\d+$", url) else url
    return f"[{markdown(name)}]({quote(url, safe='/:#?=&%')}) ({_note(report.date)}, {_note(report.status)})"

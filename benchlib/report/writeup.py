"""Fills in the write-up and its page of subjects. A claim that the trials do not support is left out, and named."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchlib import original
from benchlib.cases import shapes
from benchlib.records.states import STATES
from benchlib.report import findings, guarded, replication, tables
from benchlib.subjects.manifest import Notes
from benchlib.text import markdown

TEMPLATES = Path(__file__).with_name("templates")
PAGES = ("writeup.md", "subjects.md")


@dataclass(frozen=True)
class Writeup:
    pages: dict[str, str]  # Markdown, by file name
    left_out: list[str]


def render(trials: pd.DataFrame, not_measured: Mapping[str, str] = {}, folder: Path | None = None) -> Writeup:
    """`folder` holds the records, and beside them the notes of subjects that were given by path."""
    facts, left_out = findings.Findings(trials, folder), []

    def title(subject: str) -> str:
        return markdown(facts.notes(subject).title)

    def claim(name: str, holds: object) -> bool:
        if not holds:
            left_out.append(name)
        return bool(holds)

    environment = Environment(
        loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "text": markdown,
        "note": _note,
        "title": title,
        "titles": lambda subjects: _listed(sorted(map(title, subjects), key=str.lower)),
        "listed": _listed,
    }
    environment.filters |= {
        "reports": lambda subjects: _reports(map(facts.notes, subjects)),
        "table": _table,
        "n": "{:,}".format,
    }
    environment.globals |= {
        "cases": shapes,
        "original": original,
        "tables": tables,
        "replication": replication,
        "guarded": guarded,
    }
    environment.globals |= {
        "select": findings.select,
        "names": findings.names,
        "states": STATES,
        "claim": claim,
    }
    pages = {
        name: environment.get_template(f"{name}.j2").render(f=facts, not_measured=not_measured)
        for name in PAGES
    }
    return Writeup(
        {name: re.sub(r" *\n(?: *\n)+", "\n\n", text).strip() + "\n" for name, text in pages.items()},
        left_out,
    )


def _note(text: str) -> str:
    """A note in one of our own manifests is already Markdown, but may have to sit in a table."""
    return " ".join(text.split()).replace("|", "\\|")


def _reports(notes: Iterable[Notes]) -> str:
    reports = {report.url: report for one in notes for report in one.upstream}
    links = []
    for url, report in reports.items():
        name = "#".join(url.split("/")[-3::2]) if re.search(r"/(issues|pull)/\d+$", url) else url
        links.append(
            f"[{_note(name)}]({quote(url, safe='/:#?=&%')}) ({_note(report.date)}, {_note(report.status)})"
        )
    return "; ".join(links) or "None found."


def _listed(items: Iterable[str]) -> str:
    *most, last = list(items) or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def _table(table: pd.DataFrame) -> str:
    table = table.reset_index()
    rows = [
        map(markdown, table.columns),
        ["---"] * len(table.columns),
        *(map(markdown, row) for row in table.to_numpy()),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)

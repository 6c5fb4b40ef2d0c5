"""Fills in the write-up and its page of subjects. A claim that the trials do not support is left out, and named."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchlib import original
from benchlib.cases import shapes
from benchlib.report import findings, replication, tables
from benchlib.report.states import STATES
from benchlib.report.text import markdown

TEMPLATES = Path(__file__).with_name("templates")
PAGES = ("writeup.md", "subjects.md")


@dataclass(frozen=True)
class Writeup:
    pages: dict[str, str]  # Markdown, by file name
    left_out: list[str]


def render(trials: pd.DataFrame, not_measured: Mapping[str, str] = {}) -> Writeup:
    left_out = []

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
        "title": _title,
        "titles": _titles,
        "listed": _listed,
    }
    environment.filters |= {"reports": _reports, "table": _table, "n": "{:,}".format}
    environment.globals |= {
        "cases": shapes,
        "original": original,
        "tables": tables,
        "replication": replication,
    }
    environment.globals |= {
        "select": findings.select,
        "names": findings.names,
        "states": STATES,
        "claim": claim,
    }
    facts = findings.Findings(trials)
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


def _reports(subjects: Iterable[str]) -> str:
    reports = {report.url: report for subject in subjects for report in tables.notes(subject).upstream}
    links = [
        f"[{url.split('/')[-3]}#{url.split('/')[-1]}]({url}) ({report.date}, {_note(report.status)})"
        for url, report in reports.items()
    ]
    return "; ".join(links) or "None found."


def _title(subject: str) -> str:
    return markdown(tables.notes(subject).title)


def _titles(subjects: Iterable[str]) -> str:
    return _listed(sorted(map(_title, subjects), key=str.lower))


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

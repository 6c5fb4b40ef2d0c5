"""Fills in templates/writeup.md.j2. A claim that the trials do not support is left out, and named."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchlib import cases, original
from benchlib.report import evidence, findings, replication, tables
from benchlib.report.text import markdown
from benchlib.runner.bench import STALL_SECONDS

TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Writeup:
    text: str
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
        "title": _title,
        "titles": _titles,
        "listed": _listed,
        "table": _table,
        "n": "{:,}".format,
    }
    modules = {
        "cases": cases,
        "original": original,
        "tables": tables,
        "replication": replication,
        "evidence": evidence,
    }
    text = environment.get_template("writeup.md.j2").render(
        f=findings.Findings(trials),
        claim=claim,
        select=findings.select,
        names=findings.names,
        not_measured=not_measured,
        stall_seconds=STALL_SECONDS,
        **modules,
    )
    return Writeup(re.sub(r"\n{3,}", "\n\n", text).strip() + "\n", left_out)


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

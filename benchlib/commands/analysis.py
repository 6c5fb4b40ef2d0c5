"""Runs the analysis notebooks on a set of records, and writes the pages."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from benchlib import outputs
from benchlib.commands import notebook
from benchlib.errors import BenchError
from benchlib.records.load import load, record_files
from benchlib.report import figures, page, writeup
from benchlib.runner.job import cores

NOTEBOOKS = {
    name: f"notebooks/{name}.ipynb"
    for name in ("02-results", "03-replication", "04-anatomy", "05-cut-points", "06-fixes")
}
WRITES = [*NOTEBOOKS.values(), *writeup.PAGES, "report.html", *figures.FILES]

_NEEDS_NO_RECORDS = "04-anatomy"


def analyse(records: Path, out: Path, not_measured: Mapping[str, str] = {}) -> pd.DataFrame:
    """Write the executed notebooks, the figures, the pages and report.html, and return the trials."""
    trials = load(records)
    if trials.empty or trials["digest"].isna().any():
        raise BenchError(f"{records} holds no records of this study, or holds the original study's too")
    parameters = {"records": str(records), "out": str(out)}
    with ThreadPoolExecutor(cores() + 1) as pool:
        runs = [
            pool.submit(
                notebook.execute, name, out, executed, **({} if name == _NEEDS_NO_RECORDS else parameters)
            )
            for name, executed in NOTEBOOKS.items()
        ]
        pages = writeup.render(trials, not_measured, record_files(records)[0].parent).pages
        for run in runs:
            run.result()
    pages["report.html"] = page.render(trials, pages, out, [out / name for name in NOTEBOOKS.values()])
    for name, text in pages.items():
        outputs.write(out, name, text.encode())
    return trials

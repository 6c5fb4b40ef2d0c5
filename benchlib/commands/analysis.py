"""Runs the analysis notebooks on a set of records, and writes the documents and the page."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import nbformat
import pandas as pd

from benchlib import outputs
from benchlib.commands import notebook
from benchlib.paths import DATA, project_file
from benchlib.records.load import record_files
from benchlib.report import documents, packing, page
from benchlib.report.documents import APPENDIX, PRODUCTS, SUMMARY
from benchlib.runner.job import cores
from benchlib.scratch import scratch

NOTEBOOKS = {
    name: f"notebooks/{name}.ipynb"
    for name in ("02-results", "03-replication", "04-anatomy", "05-cut-points", "06-fixes")
}
FIGURES = [f"figures/{name}.{kind}" for name in ("matrix", "cut-points", "fixes") for kind in ("png", "svg")]
WRITES = [*NOTEBOOKS.values(), SUMMARY, PRODUCTS, APPENDIX, page.NAME, *FIGURES]

_NEEDS_NO_RECORDS = "04-anatomy"


def analyse(
    records: Path, out: Path, not_measured: Mapping[str, str] = {}, *, publishing: bool = False
) -> pd.DataFrame:
    """Write the executed notebooks, the figures, the documents and report.html, and return the trials."""
    trials = notebook.judged(records)
    for path in out.glob("figures/*"):  # those that still apply are drawn again
        outputs.remove(out, f"figures/{path.name}")
    parameters = {"records": str(records.resolve()), "out": str(out.resolve())}
    with (
        scratch() as folder,
        patch.dict(os.environ, {notebook.JUDGED: str(folder / "trials.pickle")}),
        ThreadPoolExecutor(cores()) as pool,
    ):
        trials.drop(columns="record").to_pickle(os.environ[notebook.JUDGED])
        runs = [
            pool.submit(
                notebook.execute, name, out, executed, **({} if name == _NEEDS_NO_RECORDS else parameters)
            )
            for name, executed in NOTEBOOKS.items()
        ]
        products = documents.products(trials, record_files(records)[0].parent)
        texts = {SUMMARY: "", PRODUCTS: documents.by_product(products)}
        table = packing.packed(trials)
        for run in runs:
            run.result()
    texts[SUMMARY] = documents.summary(trials, products, not_measured, (out / FIGURES[0]).exists())
    texts[APPENDIX] = documents.appendix(nbformat.read(out / name, 4) for name in NOTEBOOKS.values())  # type: ignore[no-untyped-call]
    for name, text in texts.items():
        outputs.write(out, name, (text if publishing else page.leading_here(text)).encode())
    if publishing or records.resolve() == DATA / "records":
        texts[SUMMARY] = project_file(SUMMARY).read_text("utf-8")
    outputs.write(out, page.NAME, page.render(table, texts, out, list(NOTEBOOKS.values())).encode())
    return trials

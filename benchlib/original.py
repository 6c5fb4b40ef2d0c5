"""The original study: its published figures, and whether its deposit confirms them.

`python -m benchlib.original runs.jsonl > data/published/runs.csv` derives the committed figures.
"""

import csv
import io
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pandas as pd

from benchlib.deposit import zenodo
from benchlib.errors import BenchError
from benchlib.records import original_runs
from benchlib.records.files import is_record_file
from benchlib.records.load import load
from benchlib.records.original_runs import Run, first_fields, read

DOI, FIGURES = original_runs.DOI, original_runs.FIGURES
REPOSITORY = "simin-yuan/agent-cutoff-bench"
COMMIT = "bf4556c929d6fe26dbfd5b0d9c7af6a298c0c099"

_RUN_FIELDS = {"run_id", "framework", "mode", "api", "streaming", "disk"}
_PATCHED_FOLDER = "with-core-fix"  # runs of a patched LangChain, which may reuse the ids


@dataclass(frozen=True)
class Confirmation:
    """The ids of the committed runs, by what the deposit says of them."""

    same: list[str]
    different: list[str]
    absent: list[str]

    def __str__(self) -> str:
        parts = [f"confirms {len(self.same)} of them"]
        if self.different:
            parts.append(f"gives other figures for {len(self.different)}")
        if self.absent:
            parts.append(f"lacks {len(self.absent)}")
        return " and ".join(parts)


def published() -> tuple[pd.DataFrame, str]:
    """The original study's figures, and a sentence on where they come from. It never uses the network."""
    frame, deposit = load(FIGURES), zenodo.cached_at(DOI)
    try:
        check = confirm(deposit) if deposit.is_dir() else "has not been fetched to confirm them"
    except (BenchError, OSError):
        check = "is in the cache but cannot be read (`benchlib fetch` says why)"
    return frame, (
        f"The original study's {len(frame)} runs come from our CSV of the records in {REPOSITORY} "
        f"at commit {COMMIT[:7]}; its Zenodo deposit (DOI {DOI}) {check}."
    )


def confirm(deposit: Path) -> Confirmation:
    """The deposit's layout is not documented, so its runs are found by their fields."""
    committed = {run.run_id: run for run, _ in read(FIGURES)}
    deposited = [
        run
        for path in sorted(deposit.rglob("*"))
        if is_record_file(path)
        and _PATCHED_FOLDER not in path.relative_to(deposit).as_posix()
        and first_fields(path) >= _RUN_FIELDS
        for run, _ in read(path, only=committed)
    ]
    ids = {run.run_id for run in deposited}
    result = Confirmation([], [], [])
    for run in committed.values():
        unmatched = result.different if run.run_id in ids else result.absent
        (result.same if run in deposited else unmatched).append(run.run_id)
    return result


def to_csv(runs: Iterable[Run]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Run.__struct_fields__)
    for run in runs:
        writer.writerow(
            msgspec.json.encode(value).decode() if isinstance(value, bool | dict) else value
            for value in msgspec.structs.astuple(run)
        )
    return text.getvalue()


if __name__ == "__main__":
    sys.stdout.write(to_csv(run for run, _ in read(Path(sys.argv[1]))))

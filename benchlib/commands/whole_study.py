"""A whole study: the measuring notebook once per subject, then the analysis."""

import json
import os
import signal
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from benchlib import subjects
from benchlib.commands import notebook
from benchlib.errors import BenchError, UsageError
from benchlib.records import store
from benchlib.runner.job import cores
from benchlib.runner.measure import tally_file
from benchlib.runner.plan import plan_study

if TYPE_CHECKING:
    import pandas as pd

ANALYSIS = ("02-results", "03-replication", "04-anatomy", "05-cut-points", "06-fixes")
_NEEDS_NO_RECORDS = "04-anatomy"


@dataclass
class Tally:
    measured: int = 0
    reused: int = 0
    failures: dict[str, BenchError] = field(default_factory=dict)


def measure_all(
    specs: Sequence[str], out: Path, suite: str, repeats: int = 1, recover: bool = False, again: bool = False
) -> Tally:
    """A subject that cannot be measured is noted, and the others go on."""
    found = {spec: subjects.find(spec) for spec in specs}
    names = [subject.name for subject in found.values()]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"two subjects are named {twice}; rename one folder")
    sizes = {spec: len(plan_study(subject, suite, repeats, recover)) for spec, subject in found.items()}
    if not any(sizes.values()):
        raise UsageError(f"the {suite} suite has no trials for {', '.join(names)}")
    order = sorted(filter(sizes.get, specs), key=lambda spec: -sizes[spec])
    jobs = -(-cores() // len(order))
    common = {
        "suite": suite,
        "out": str(out),
        "repeats": repeats,
        "recover": recover,
        "again": again,
        "jobs": jobs,
    }
    counters = {spec: _Counter(out, found[spec].name) for spec in order}
    # Coding agents mostly sleep and take much memory, so a few run beside the libraries, which keep the cores busy.
    with (
        ThreadPoolExecutor(cores()) as agents,
        ThreadPoolExecutor(cores()) as libraries,
        tqdm(total=sum(sizes.values()), unit="trial", disable=None) as bar,
    ):
        runs: dict[str, Future[None]] = {}
        for spec in order:
            pool = agents if found[spec].manifest.kind == "command" else libraries
            executed = out / "notebooks" / f"01-measure-{found[spec].name}.ipynb"
            runs[spec] = pool.submit(notebook.execute, "01-measure", executed, subject=spec, **common)
        running = True
        while running:
            running = bool(wait(runs.values(), timeout=0.5).not_done)
            bar.update(sum(counter.poll() for counter in counters.values()) - bar.n)
    tally = Tally(sum(c.measured for c in counters.values()), sum(c.reused for c in counters.values()))
    for spec, run in runs.items():
        if error := run.exception():
            tally.failures[spec] = (
                error if isinstance(error, BenchError) else BenchError(f"{type(error).__name__}: {error}")
            )
    return tally


def analyse(records: Path, out: Path, not_measured: Mapping[str, str] = {}) -> "pd.DataFrame":
    """Write the executed notebooks, the figures, writeup.md and report.html, and return the trials."""
    from benchlib.records.frame import load
    from benchlib.report import page, writeup

    trials = load(records)
    if trials.empty or trials["record"].isna().any():
        raise BenchError(f"{records} holds no records of this study, or holds the original study's too")
    parameters = {"records": str(records), "out": str(out)}
    executed = {name: out / "notebooks" / f"{name}.ipynb" for name in ANALYSIS}
    with ThreadPoolExecutor(cores() + 1) as pool:
        runs = [
            pool.submit(notebook.execute, name, path, **({} if name == _NEEDS_NO_RECORDS else parameters))
            for name, path in executed.items()
        ]
        pages = writeup.render(trials, not_measured).pages
        for run in runs:
            run.result()
    for name, text in pages.items():
        store.write_atomically(out / name, text.encode())
    store.write_atomically(
        out / "report.html", page.render(trials, pages, out, list(executed.values())).encode()
    )
    return trials


def stop_at_once_on_interrupt() -> None:
    """Records are on disk as they end, and kernels and workers follow their parent, so there is nothing to wait for."""

    def stop(*_: object) -> None:
        os.write(2, b"\nbenchlib: interrupted; run the same command to resume\n")
        os._exit(130)

    signal.signal(signal.SIGINT, stop)


class _Counter:
    """Follows a notebook's progress by the lines that it appends to its record file."""

    def __init__(self, out: Path, subject: str) -> None:
        self.measured = self.reused = 0
        self._records, self._tally = store.record_file(out, subject), tally_file(out, subject)
        self._position: int | None = None
        self._tally.unlink(missing_ok=True)

    def poll(self) -> int:
        if self._position is None and self._tally.exists():
            tally = json.loads(self._tally.read_bytes())
            self.reused, self._position = tally["reused"], tally["bytes"]
            self._tally.unlink()
        if self._position is not None and self._records.exists():
            with self._records.open("rb") as file:
                file.seek(self._position)
                self.measured += file.read().count(b"\n")
                self._position = file.tell()
        return self.measured + self.reused

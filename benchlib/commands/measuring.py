"""Runs the measuring notebook once for each subject of a study, side by side."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from benchlib.commands import notebook
from benchlib.errors import BenchError, UsageError
from benchlib.paths import DATA
from benchlib.records import files
from benchlib.records.store import record_file
from benchlib.runner.job import cores
from benchlib.runner.study_plan import plan_study
from benchlib.subjects import catalog
from benchlib.subjects.catalog import Subject


@dataclass
class Tally:
    measured: int = 0
    reused: int = 0
    failures: dict[str, BenchError] = field(default_factory=dict)


def executed_notebook(subject: Subject) -> str:
    return f"notebooks/01-measure-{subject.name}.ipynb"


def measure_all(
    specs: Sequence[str],
    out: Path,
    suite: str,
    repeats: int = 1,
    recover: bool = False,
    again: bool = False,
    working_copies: Sequence[Path] = (),
) -> Tally:
    """A subject that cannot be measured is noted, and the others go on."""
    found = {spec: catalog.with_working_copies(catalog.find(spec), working_copies) for spec in specs}
    names = [subject.name for subject in found.values()]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"two subjects are named {twice}; rename one folder")
    sizes = {spec: len(plan_study(subject, suite, repeats, recover)) for spec, subject in found.items()}
    if not any(sizes.values()):
        raise UsageError(f"the {suite} suite has no trials for {', '.join(names)}")
    agents = {spec for spec, subject in found.items() if subject.manifest.kind == "command"}
    # The longest go first. For a coding agent that depends less on its trials than on how long it retries.
    queued = agents if len(agents) > cores() else ()
    lengths = sizes | {spec: _published_seconds(found[spec]) for spec in queued}
    order = sorted(filter(sizes.get, specs), key=lambda spec: -lengths[spec])
    common = {"suite": suite, "out": str(out), "repeats": repeats, "recover": recover, "again": again}
    common["jobs"] = -(-cores() // len(order))
    common["working_copies"] = [str(path.expanduser().resolve()) for path in working_copies]
    paths = {spec: record_file(out, found[spec].name) for spec in order}
    before = {spec: _lines(path) for spec, path in paths.items()}

    def measured(spec: str) -> int:
        return len(_lines(paths[spec]) - before[spec])

    # Coding agents mostly sleep and take much memory, so a few run beside the libraries, which keep the cores busy.
    with (
        ThreadPoolExecutor(cores()) as for_agents,
        ThreadPoolExecutor(cores() + 1) as for_libraries,
        tqdm(total=sum(sizes.values()), unit="trial", disable=None) as bar,
    ):
        runs = {
            spec: (for_agents if spec in agents else for_libraries).submit(
                notebook.execute, "01-measure", out, executed_notebook(found[spec]), subject=spec, **common
            )
            for spec in order
        }
        while not bar.disable and wait(runs.values(), timeout=1).not_done:
            done = (
                sizes[spec] if run.done() else run.running() and measured(spec) for spec, run in runs.items()
            )
            bar.update(sum(done) - bar.n)
    tally = Tally()
    for spec, run in runs.items():
        tally.measured += (count := measured(spec))
        if error := run.exception():
            tally.failures[spec] = (
                error if isinstance(error, BenchError) else BenchError(f"{type(error).__name__}: {error}")
            )
        else:
            known = files.read(paths[spec]) if suite == "full" else ()
            tally.reused += len(plan_study(found[spec], suite, repeats, recover, known)) - count
    return tally


def _published_seconds(subject: Subject) -> float:
    path = record_file(DATA, subject.name).with_suffix(".jsonl.gz")
    return sum(record.seconds for record in files.read(path)) if path.exists() else 0.0


def _lines(path: Path) -> set[int]:
    return {hash(line) for line in path.read_bytes().split(b"\n")[:-1]} if path.exists() else set()

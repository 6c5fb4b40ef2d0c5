"""What a trial's result depends on, beside its case. A stored record is reused only while its stamp holds."""

import inspect
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from benchlib.cases.endings import ENDINGS
from benchlib.paths import PACKAGE
from benchlib.records.format import Planned
from benchlib.runner.containment import confinement
from benchlib.runner.dispatch import harness_files
from benchlib.subjects.catalog import Subject, short_hash
from benchlib.subjects.environments import Environment
from benchlib.wires import WIRES

# These choose trials, or judge them afresh at each load. Of endings.py, only the traits count.
_NO_BEARING = {
    "cases/endings.py",
    "cases/suites.py",
    "runner/plan.py",
    "runner/study_plan.py",
    "runner/measure.py",
}


def stamped(trials: Iterable[Planned], subject: Subject, environment: Environment) -> list[Planned]:
    benches = bench_stamps(subject, environment)
    installed = {
        "digest": environment.digest,
        "version": environment.version,
        "versions": environment.versions,
    }
    return [replace(trial, bench=benches[trial.wire], **installed) for trial in trials]


def bench_stamps(subject: Subject, environment: Environment) -> dict[str, str]:
    """By wire. The versions include Node's or Python's."""
    facts = repr([environment.versions, version("aiohttp"), bool(confinement()), ENDINGS]).encode()
    return {wire: short_hash(facts, _code(wire, subject.language).encode()) for wire in WIRES}


@cache
def _code(wire: str, language: str) -> str:
    # A wire's module counts for that wire, and for those that import from it.
    source = Path(inspect.getfile(WIRES[wire].read)).read_text("utf-8")
    others = {f"wires/{name}.py" for name in WIRES if name != wire and not _imports(source, name)}
    paths = [
        path
        for name in ("cases", "wires", "server", "runner")
        for path in sorted((PACKAGE / name).iterdir())
        if path.suffix in (".py", ".pem")
    ]
    paths = [path for path in paths if path.relative_to(PACKAGE).as_posix() not in _NO_BEARING | others]
    return short_hash(*map(Path.read_bytes, [*paths, *map(Path, harness_files(language).values())]))


def _imports(source: str, module: str) -> bool:
    return any(line.startswith("from benchlib.wires") and module in line for line in source.splitlines())

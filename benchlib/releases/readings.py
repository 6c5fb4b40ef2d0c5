"""Measures some cells of one release after another, in environments that do not outlive their use."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from benchlib.cases.case import LEADS, Case
from benchlib.errors import BenchError, MissingRuntime
from benchlib.records import files, store, verdicts
from benchlib.records.format import Planned, Record
from benchlib.records.states import state_of
from benchlib.runner import measure
from benchlib.runner.stamp import stamped
from benchlib.subjects import catalog, environments, locks
from benchlib.subjects.catalog import Subject
from benchlib.subjects.environments import Environment
from benchlib.subjects.index import Release
from benchlib.text import visible

NOT_INSTALLED = "it could not be installed"
_ERROR_LINE = re.compile(r"(?m)^[\w.]*(?:Error|Exception)\b.*")


class Cell(NamedTuple):
    wire: str
    style: str
    case: Case

    @classmethod
    def of(cls, trial: Planned) -> "Cell":
        return cls(trial.wire, trial.style, trial.case)

    def __str__(self) -> str:
        case = self.case
        words = [self.wire, self.style, case.shape, case.cut, case.ending]
        return " ".join(filter(None, words)) + ("" if case.lead == LEADS[0] else f" after {case.lead}")


@dataclass
class Reading:
    release: Release
    results: dict[Cell, str] = field(default_factory=dict)
    skipped: dict[Cell, str] = field(default_factory=dict)  # why each of the other cells has no result
    records: list[Record] = field(default_factory=list)
    locked: dict[str, str] = field(default_factory=dict)  # the version of every package


class Reader(ExitStack):
    """Records go to OUT/records/, and a release whose valid records are all there is not installed again."""

    def __init__(self, spec: str, out: Path, pace: measure.Pace) -> None:
        super().__init__()
        self.spec, self.out, self.pace = spec.rstrip("/"), out, pace
        self._held: dict[str, Environment] = {}

    def read(self, release: Release, trials: Sequence[Planned], hold: bool = False) -> Reading:
        """With `hold`, the environment stays until this reader is closed."""
        subject = catalog.find(f"{self.spec}@{release.version}")
        trials = [replace(trial, subject=subject.name) for trial in trials]
        with ExitStack() as passing:
            try:
                lock = locks.lock_of(subject)
                records = self._stored(subject, lock, trials)
                environment = self._held.get(lock)
                if not (records or environment):
                    environment = (self if hold else passing).enter_context(
                        environments.temporary(subject, lock)
                    )
            except MissingRuntime:
                raise
            except BenchError as error:
                cells = [Cell.of(trial) for trial in trials if not trial.case.control]
                said = " ".join(str(error).removeprefix(f"could not install {subject.name}:").split())
                return Reading(
                    release, skipped=dict.fromkeys(cells, f"{NOT_INSTALLED}: {visible(said[:300])}")
                )
            if environment and not records:
                self._held |= {lock: environment} if hold else {}
                records, _ = measure.complete(self.out, subject, environment, lambda _: trials, self.pace)
        return Reading(release, *_results(subject, records), records, locks.locked_versions(subject, lock))

    def _stored(self, subject: Subject, lock: str, trials: list[Planned]) -> list[Record]:
        path = store.record_file(self.out, subject.name)
        if not (stored := files.read(path) if path.exists() else []):
            return []
        as_then = Environment(Path(), subject.digest(lock), stored[-1].versions)
        valid = {
            record.key: record
            for record, judgement in zip(stored, verdicts.judge(stored), strict=True)
            if judgement.verdict != "invalid"
        }
        keys = [trial.key for trial in stamped(trials, subject, as_then)]
        return [valid[key] for key in keys] if valid.keys() >= set(keys) else []


def trials_for(cells: Sequence[Cell], trials: Sequence[Planned]) -> list[Planned]:
    """Those of these cells, and the controls that vouch for them."""
    wanted = set(cells)
    controls = {trial.control_key for trial in trials if Cell.of(trial) in wanted}
    return [
        trial
        for trial in trials
        if Cell.of(trial) in wanted or (trial.case.control and trial.control_key in controls)
    ]


def cannot_drive(records: Sequence[Record]) -> dict[tuple[object, ...], str]:
    """One line for each control that did not run whole, by its key."""
    lines: dict[tuple[object, ...], str] = {}
    for record, judgement in zip(records, verdicts.judge(records), strict=True):
        if record.case.control and judgement.verdict not in ("ran-whole", "unsupported"):
            said = judgement.reason or (record.caller and record.caller.error) or "a whole call did not run"
            lines.setdefault(record.control_key, f"the adapter cannot drive it: {_gist(said)}")
    return lines


def _gist(said: str) -> str:
    """A traceback's last error."""
    line = [said.splitlines()[0], *_ERROR_LINE.findall(said)][-1]
    return visible(line.removeprefix("the adapter failed: ")[:200])


def _results(subject: Subject, records: list[Record]) -> tuple[dict[Cell, str], dict[Cell, str]]:
    undriven, seen, skipped = cannot_drive(records), defaultdict(set), {}
    for record, judged in zip(records, verdicts.judge(records), strict=True):
        if record.case.control:
            continue
        cell, streamed = Cell.of(record), subject.manifest.styles[record.style].streamed
        if record.control_key in undriven or judged.reason:
            skipped[cell] = undriven.get(record.control_key) or _gist(judged.reason or "")
        elif record.exchanges[0].streamed != streamed:
            skipped[cell] = f"its {record.style} style {'does not stream' if streamed else 'streams'}"
        timed_out = bool(record.caller and record.caller.outcome == "timeout")
        state = state_of(judged.verdict, judged.told, timed_out, step_limit=bool(judged.step_limit))
        state += f" but for {visible(judged.field)}" if state == "silent" and judged.field else ""
        acted = judged.verdict not in ("not-run", "nothing-sent")
        seen[cell].add(judged.verdict if acted else f"{judged.verdict}, {state}")
    skipped = {cell: "its repeats disagree" for cell, results in seen.items() if len(results) > 1} | skipped
    return {cell: results.pop() for cell, results in seen.items() if cell not in skipped}, skipped

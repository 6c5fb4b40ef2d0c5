"""Measure one subject: plan, install, run, and keep the records."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from tqdm.auto import tqdm

from benchlib import subjects
from benchlib.errors import UsageError, one_of
from benchlib.records import store
from benchlib.records.format import Record, Trial
from benchlib.runner import job
from benchlib.runner.launch import TIME_LIMIT, Job
from benchlib.runner.plan import Selection, plan, plan_study, require_count
from benchlib.subjects import Subject, environments

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Pace:
    """How trials are run, as opposed to which."""

    jobs: int | None = None
    isolation: str = "warm"
    time_limit: float = TIME_LIMIT

    def __post_init__(self) -> None:
        one_of("isolation", self.isolation, ("warm", "fresh"))
        if self.jobs is not None:
            require_count("jobs", self.jobs)
        if not isinstance(self.time_limit, int | float) or not self.time_limit > 0:
            raise UsageError(f"time_limit must be a number of seconds above 0, not {self.time_limit!r}")


def measure(
    subject: str | Path,
    suite: str = "classic",
    *,
    jobs: int | None = None,
    isolation: str = "warm",
    time_limit: float = TIME_LIMIT,
    **narrowing: Any,
) -> "pd.DataFrame":
    """Run a suite on a subject now, and return one row per trial, controls included. Nothing is stored.

    Narrow it with wire=, style=, streamed=, shape=, cut= or ending=; see also recover=, repeats= and fragment=.
    """
    for name in narrowing:
        one_of("argument", name, list(Selection.__dataclass_fields__)[1:])
    found, pace = subjects.find(subject), Pace(jobs, isolation, time_limit)
    trials = plan(found, Selection(suite, **narrowing))
    if not trials:
        raise UsageError(f"{found.name} has no {suite} trials with {narrowing or 'its tools'}")
    environment = environments.prepare(found)
    trials = stamped(trials, environment)
    return _in_plan_order(list(run(found, environment, trials, pace)), trials)


def measure_into(
    out: str | PathLike[str],
    subject: str | Path,
    suite: str = "classic",
    *,
    repeats: int = 1,
    recover: bool = False,
    again: bool = False,
    jobs: int | None = None,
) -> "pd.DataFrame":
    """As `measure`, but append to the folder's record file, and reuse the finished trials in it."""
    found, pace = subjects.find(subject), Pace(jobs)
    planned = plan_study(found, suite, repeats, recover)
    if not planned:
        raise UsageError(f"{found.name} has no {suite} trials")
    if not isinstance(again, bool):
        raise UsageError(f"again takes True or False, not {again!r}")
    environment = environments.prepare(found)
    trials = {trial.key: trial for trial in stamped(planned, environment)}
    path = store.record_file(Path(out), found.name)
    with store.exclusive(path.with_name(f".{found.name}.lock"), str(path), patience=5):
        kept = store.resume(path, environment.digest, set(trials) if again else set())
        done = {record.key: record for record in kept if record.key in trials}
        pending = [trial for key, trial in trials.items() if key not in done]
        tally = {
            "reused": len(done),
            "bytes": path.stat().st_size if path.exists() else 0,
        }
        store.write_atomically(tally_file(Path(out), found.name), json.dumps(tally).encode())
        for record in run(found, environment, pending, pace):
            store.append(path, record)
            done[record.key] = record
    print(f"{found.name}: measured {len(pending)} trials, reused {tally['reused']}")
    return _in_plan_order(list(done.values()), list(trials.values()))


def tally_file(out: Path, subject: str) -> Path:
    """Lets `benchlib study` count the trials of a notebook that runs in another process."""
    return out / "records" / f".{subject}.tally"


def stamped(trials: Sequence[Trial], environment: environments.Environment) -> list[Trial]:
    stamp = {"digest": environment.digest, "version": environment.version, "versions": environment.versions}
    return [msgspec.structs.replace(trial, **stamp) for trial in trials]


def run(
    subject: Subject, environment: environments.Environment, trials: list[Trial], pace: Pace
) -> Iterator[Record]:
    if not trials:
        return
    # A worker idles while the server answers it. In a long run, one more earns back its start-up.
    manifest, lanes = subject.manifest, pace.jobs or job.cores() + (len(trials) > 1000)
    command = manifest.kind == "command"
    work = Job(
        launch=job.launch_for(subject, environment),
        trials=trials,
        lanes=lanes * 3 if command else lanes,  # coding agents spend most of their time asleep
        fresh=command or pace.isolation == "fresh",
        overlap_styles={name: style.streamed for name, style in manifest.styles.items() if manifest.overlap},
        time_limit=pace.time_limit,
    )
    with closing(job.run(work)) as records:
        yield from tqdm(records, subject.name, len(trials), unit="trial", disable=None)


def _in_plan_order(found: list[Record], trials: list[Trial]) -> "pd.DataFrame":
    from benchlib.records.frame import (
        to_frame,
    )  # only now, so that pandas loads after the workers have had the cores

    rows = list(dict.fromkeys(trial.control_key for trial in trials))
    place = {trial.key: (rows.index(trial.control_key), index) for index, trial in enumerate(trials)}
    return to_frame(sorted(found, key=lambda record: place[record.key]))

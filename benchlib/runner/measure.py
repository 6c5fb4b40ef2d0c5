"""Measure one subject: plan, install, run, and keep the records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from benchlib import outputs
from benchlib.errors import UsageError, one_of
from benchlib.records import files, store
from benchlib.records.format import Planned, Record
from benchlib.runner import dispatch
from benchlib.runner.job import TIME_LIMIT, Rules, cores
from benchlib.runner.plan import Selection, plan, require_count
from benchlib.runner.stamp import bench_stamps, stamped
from benchlib.runner.study_plan import plan_study
from benchlib.subjects import catalog, environments, roles
from benchlib.subjects.catalog import Subject
from benchlib.subjects.environments import Environment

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
    working_copies: str | PathLike[str] | Iterable[str | PathLike[str]] = (),
    **narrowing: Any,
) -> "pd.DataFrame":
    """Run a suite on a subject now, and return one row per trial, controls included. Nothing is stored.

    Narrow it with wire=, style=, streamed=, shape=, cut= or ending=; see also lead=, recover=, repeats=.
    """
    for name in narrowing:
        one_of("argument", name, list(Selection.__dataclass_fields__)[1:])
    found = catalog.with_working_copies(catalog.find(subject), working_copies)
    pace = Pace(jobs, isolation, time_limit)
    trials = plan(found, Selection(suite, **narrowing))
    if not trials:
        raise UsageError(f"{found.name} has no {suite} trials with {narrowing or 'its tools'}")
    with environments.opened(found) as environment:
        trials = stamped(trials, found, environment)
        return _in_plan_order(found, run(found, environment, trials, pace), trials)


def measure_into(
    out: str | PathLike[str],
    subject: str | Path,
    suite: str = "classic",
    *,
    repeats: int = 1,
    recover: bool = False,
    again: bool = False,
    jobs: int | None = None,
    working_copies: str | PathLike[str] | Iterable[str | PathLike[str]] = (),
) -> "pd.DataFrame":
    """As `measure`, but append to the folder's record file, and reuse the finished trials in it."""
    found, pace = catalog.with_working_copies(catalog.find(subject), working_copies), Pace(jobs)
    if not plan_study(found, suite, repeats, recover):
        raise UsageError(f"{found.name} has no {suite} trials")
    if not isinstance(again, bool):
        raise UsageError(f"again takes True or False, not {again!r}")
    planner = partial(plan_study, found, suite, repeats, recover)
    with environments.opened(found) as environment:
        records, measured = complete(Path(out), found, environment, planner, pace, again, suite == "full")
    print(f"{found.name}: measured {measured} trials, reused {len(records) - measured}")
    return _in_plan_order(found, records, records)


def complete(
    out: Path,
    subject: Subject,
    environment: Environment,
    planner: Callable[[list[Record]], list[Planned]],
    pace: Pace,
    again: bool = False,
    sweeps: bool = False,
) -> tuple[list[Record], int]:
    """Run the trials that the folder lacks. Gives a record for each trial, and how many of them are new.

    `planner` gets the records that are known. With `sweeps`, it plans more once it has seen them.
    """
    benches = bench_stamps(subject, environment)

    def wanted(known: Iterable[Record]) -> dict[object, Planned]:
        return {trial.key: trial for trial in stamped(planner(list(known)), subject, environment)}

    def reusable(record: Record) -> bool:
        current = (record.digest, record.bench) == (environment.digest, benches.get(record.wire))
        asked = record.key in trials or (sweeps and record.suite == "sweep")
        return current and not (again and asked)

    path, trials, measured = store.record_file(out, subject.name), wanted(()), 0
    with outputs.exclusive(path.with_name(f".{subject.name}.lock"), str(path), patience=5):
        roles.keep(subject, path.parent)
        if subject.name.endswith(store.LATEST):
            store.keep_other_releases(path, environment.versions)
        stored: dict[object, Record] = {record.key: record for record in store.resume(path, reusable)}
        # The first round shows where a sweep is worth making.
        for _ in range(2):
            pending = [trial for key, trial in trials.items() if key not in stored]
            measured += len(pending)
            for record in run(subject, environment, pending, pace, list(stored.values())):
                if earlier := stored.get(record.key):  # its tool was called late
                    store.rewrite(path, (record if one == earlier else one for one in files.read(path)))
                else:
                    store.append(path, record)
                stored[record.key] = record
            trials = wanted(stored.values())
    return [stored[key] for key in trials], measured


def run(
    subject: Subject,
    environment: Environment,
    trials: list[Planned],
    pace: Pace,
    earlier: Iterable[Record] = (),
) -> Iterator[Record]:
    if not trials:
        return
    background = {name: seconds for record in earlier for name, seconds in record.background.items()}
    rules = Rules(time_limit=pace.time_limit, fresh=pace.isolation == "fresh", background=background)
    # A worker idles while the server answers it. In a long run, one more earns back its start-up.
    job = dispatch.job_for(subject, environment, trials, pace.jobs or cores() + (len(trials) > 1000), rules)
    with closing(dispatch.run(job)) as records:
        yield from tqdm(records, subject.name, len(trials), unit="trial", disable=None)


def _in_plan_order(subject: Subject, records: Iterable[Record], trials: Sequence[Planned]) -> "pd.DataFrame":
    latest = {record.key: record for record in records}
    from benchlib.records.frame import (
        to_frame,
    )  # only now, so that pandas loads after the workers have had the cores

    rows = {key: place for place, key in enumerate(dict.fromkeys(trial.control_key for trial in trials))}
    in_order = sorted(trials, key=lambda trial: rows[trial.control_key])
    return to_frame([latest[trial.key] for trial in in_order], lambda _: roles.about(subject))

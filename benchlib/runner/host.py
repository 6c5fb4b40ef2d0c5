"""The child process that holds the servers and the workers. It reads one job and prints its records."""

import asyncio
import shutil
from collections import deque
from pathlib import Path

from benchlib.records.format import Planned, Record
from benchlib.records.verdicts import breakage
from benchlib.runner import confined, processes
from benchlib.runner.bench import Bench
from benchlib.runner.job import Job
from benchlib.runner.redaction import tidy
from benchlib.runner.trial import record_of
from benchlib.runner.worker_process import WorkerProcess

MAX_OVERLAP = 24
RECYCLE_AFTER = 2500  # trials; bounds a subject that leaks memory
LOAD_LIMIT = 120.0


class Host:
    def __init__(self, job: Job, scratch: Path) -> None:
        self.job, self.scratch = job, scratch
        self.first_tries = {trial.key: trial for trial in job.trials}
        self.batches = deque(_batches(job))
        self.alone: deque[list[Planned]] = deque()  # trials that get a second try, in a worker of their own
        self.load_fault = ""
        self.broken_controls: dict[object, str] = {}

    async def lane(self) -> None:
        """Feed one worker, and replace it when it is spent."""
        while queue := self.batches or self.alone:
            if batch := self._next(queue):
                worker = WorkerProcess(self.job.launch, self.scratch)
                try:
                    await self._feed(worker, batch, reuse=queue is self.batches and not self.job.rules.fresh)
                finally:
                    await worker.stop()
                    shutil.rmtree(worker.home, ignore_errors=True)

    async def _feed(self, worker: WorkerProcess, batch: list[Planned], reuse: bool) -> None:
        async with Bench(worker, self.job.rules, self.scratch, self._keep).serving() as bench:
            await worker.start(LOAD_LIMIT)
            if worker.fault:
                private = self.job.rules.private | {str(self.scratch): "<scratch>"}
                self.load_fault = tidy(worker.fault, private)
                self.batches.appendleft(batch)
                return
            while await bench.play(batch) and reuse and worker.orders < RECYCLE_AFTER and not worker.fault:
                if not (batch := self._next(self.batches)):
                    break
            await bench.finish()

    def _next(self, queue: deque[list[Planned]]) -> list[Planned]:
        while queue:
            if batch := [trial for trial in queue.popleft() if not self._skipped(trial)]:
                return batch
        return []

    def _skipped(self, trial: Planned) -> bool:
        """Without a worker or a control a trial could only be invalid, so no time limit is spent on it."""
        fault = (
            "" if trial.unsupported else self.load_fault or self.broken_controls.get(trial.control_key, "")
        )
        if trial.unsupported or fault:
            self._keep(record_of(trial, self.job.rules, fault=fault), False)
        return bool(trial.unsupported or fault)

    def _keep(self, record: Record, disturbed: bool) -> None:
        if (
            disturbed
            and breakage(record)
            and not (record.executions or record.files)
            and record.key in self.first_tries
        ):
            self.alone.append([self.first_tries.pop(record.key)])
            return
        if record.case.control and not record.unsupported and (reason := breakage(record)):
            self.broken_controls.setdefault(
                record.control_key, f"not tried, because its control broke: {reason}"
            )
        confined.emit(record)


def _batches(job: Job) -> list[list[Planned]]:
    """A trial has its worker to itself, except for those that mostly sleep between retries or in a stall."""
    if job.rules.fresh:  # the long ones start early, so that the last lane does not sleep on alone
        trials = sorted(job.trials, key=lambda trial: (not trial.case.control, not _retries(job, trial)))
        return [[trial] for trial in trials]
    single, retrying, stalling = [], [], []
    for trial in job.trials:
        if trial.style in job.overlap_styles and trial.case.traits.stalls:
            stalling.append(trial)
        elif trial.style in job.overlap_styles and _retries(job, trial):
            retrying.append(trial)
        else:
            single.append([trial])
    # A batch lasts as long as its slowest trial, and each wire's client has its own delays.
    retrying.sort(key=lambda trial: trial.wire)
    # Stalls come last, because a worker that has stalled is replaced.
    return single + [
        trials[start : start + MAX_OVERLAP]
        for trials in (retrying, stalling)
        for start in range(0, len(trials), MAX_OVERLAP)
    ]


def _retries(job: Job, trial: Planned) -> bool:
    """A guess, which decides only when a trial is played."""
    ending = trial.case.traits
    # An SDK gives up on a stream that has begun. A coding agent, which overlaps no style, asks again.
    gives_up = job.overlap_styles.get(trial.style, False)
    return bool(
        ending.close == "reset"
        or (ending.label in (None, "error") and not gives_up)
        or (job.rules.guard and not (ending.whole or ending.at_limit))
    )


def _stage(job: Job, folder: Path) -> None:
    (folder / "bin").mkdir(parents=True)
    for name, source in job.launch.code.items():
        shutil.copyfile(source, folder / name)
    for name, target in job.launch.links.items():
        (folder / name).symlink_to(target)


async def _work(job: Job, scratch: Path) -> None:
    processes.take_turns()
    _stage(job, scratch / "code")
    host = Host(job, scratch)
    async with asyncio.TaskGroup() as lanes:
        for _ in range(min(job.lanes, len(host.batches))):
            lanes.create_task(host.lane())


if __name__ == "__main__":
    confined.serve(Job, _work)

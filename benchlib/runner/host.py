"""The child process that holds the server and the workers. It reads one job and prints its records."""

import asyncio
import shutil
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Awaitable
from pathlib import Path

import msgspec

from benchlib.records import files
from benchlib.records.format import Record, Trial
from benchlib.records.verdicts import breakage
from benchlib.runner.bench import Bench
from benchlib.runner.containment import raise_loopback
from benchlib.runner.launch import Job
from benchlib.runner.worker import Worker
from benchlib.server.shell import serving

MAX_OVERLAP = 24
RECYCLE_AFTER = 2500  # trials; bounds a subject that leaks memory
LOAD_LIMIT = 120.0


class Host:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.job = bench.job
        self.batches = deque(_batches(self.job))
        self.load_fault = ""
        self.broken_controls: dict[object, str] = {}

    async def lane(self) -> None:
        """Feed one worker, and replace it when it is spent."""
        while self.batches:
            worker = Worker()
            try:
                async with asyncio.TaskGroup() as trials:
                    while self.batches and await self._run_batch(self.batches.popleft(), worker, trials):
                        pass
            finally:
                if worker.started:
                    await worker.stop()
                    shutil.rmtree(worker.home, ignore_errors=True)

    async def _run_batch(self, batch: list[Trial], worker: Worker, trials: asyncio.TaskGroup) -> bool:
        """Returns whether the worker is fit for more."""
        batch = [trial for trial in batch if not self._skipped(trial)]
        if not batch:
            return True
        if not worker.started:
            await worker.start(self.job.launch, self.bench.scratch, LOAD_LIMIT)
            self.load_fault = worker.fault
        if worker.fault:  # it did not load, or died while idle
            self.batches.appendleft(batch)
            return False
        releases: asyncio.Queue[bool] = asyncio.Queue()
        for trial in batch:
            trials.create_task(
                self._keep(self.bench.run(trial, worker, releases.put_nowait), trial, len(batch) > 1)
            )
        fit = [await releases.get() for _ in batch]
        return all(fit) and not self.job.fresh and worker.orders < RECYCLE_AFTER

    async def _keep(self, running: Awaitable[Record], trial: Trial, shared: bool) -> None:
        record = await running
        if shared and record.fault and not (record.executions or record.files):
            self.batches.append([trial])  # another trial may be to blame, so this one runs again alone
        else:
            self._emit(record)

    def _skipped(self, trial: Trial) -> bool:
        """Without a worker or a control a trial could only be invalid, so no time limit is spent on it."""
        fault = self.load_fault or self.broken_controls.get(trial.control_key, "")
        if trial.unsupported or fault:
            self._emit(self.bench.untried(trial, "" if trial.unsupported else fault))
        return bool(trial.unsupported or fault)

    def _emit(self, record: Record) -> None:
        if record.case.control and not record.unsupported and (reason := breakage(record)):
            self.broken_controls.setdefault(
                record.control_key, f"not tried, because its control broke: {reason}"
            )
        sys.stdout.buffer.write(files.encode(record))
        sys.stdout.buffer.flush()


def _batches(job: Job) -> list[list[Trial]]:
    """A trial has its worker to itself, except for those that mostly sleep between retries."""

    def waits(trial: Trial) -> bool:
        if job.fresh or trial.style not in job.overlap_styles:
            return False
        streamed = job.overlap_styles[trial.style]
        return trial.case.ending in (("stall", "reset") if streamed else ("stall", "reset", "drop", "error"))

    # Stalls come last, because a worker that has stalled is replaced.
    waiting = sorted(filter(waits, job.trials), key=lambda trial: trial.case.ending == "stall")
    shared = [waiting[start : start + MAX_OVERLAP] for start in range(0, len(waiting), MAX_OVERLAP)]
    return [[trial] for trial in job.trials if not waits(trial)] + shared


def _stage(job: Job, folder: Path) -> None:
    (folder / "bin").mkdir(parents=True)
    for name, source in job.launch.code.items():
        shutil.copyfile(source, folder / name)
    for name, target in job.launch.links.items():
        (folder / name).symlink_to(target)


async def _work(job: Job, scratch: Path) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def abandon() -> None:
        loop.remove_reader(sys.stdin)
        task.cancel()

    loop.add_reader(sys.stdin, abandon)  # the parent has gone, or wants no more
    loop.add_signal_handler(signal.SIGTERM, abandon)
    _stage(job, scratch / "code")
    bench = Bench(job, scratch)
    host = Host(bench)
    async with serving(bench.find) as bench.url, asyncio.TaskGroup() as lanes:
        for _ in range(min(job.lanes, len(host.batches))):
            lanes.create_task(host.lane())


def _first_cause(error: BaseException) -> str:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)


def main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    if job.confined:
        raise_loopback()
    with tempfile.TemporaryDirectory(prefix="benchlib-", ignore_cleanup_errors=True) as scratch:
        try:
            asyncio.run(_work(job, Path(scratch).resolve()))
        except* OSError as errors:
            sys.exit(_first_cause(errors))


if __name__ == "__main__":
    main()

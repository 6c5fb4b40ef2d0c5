"""One worker, a server of its own, and its trials, each kept open until the work that it started is done."""

import asyncio
import re
import shutil
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from msgspec.structs import replace

from benchlib.errors import UsageError
from benchlib.guards import http_guard
from benchlib.guards.http_guard.proxy import KEEP_ALIVE_SECONDS
from benchlib.records.format import Planned, Record
from benchlib.runner.job import Rules
from benchlib.runner.trial import OpenTrial, execution
from benchlib.runner.worker_process import WorkerProcess
from benchlib.server.conversation import Conversation
from benchlib.server.shell import serving

POLL_SECONDS = 0.02
GRACE_SECONDS = 0.1  # for work that was handed to an idle thread which has yet to wake
# With its own settings the guard has begun a stream long before it ends a stall. At equal times the two would race.
GUARD_STALL_SECONDS = KEEP_ALIVE_SECONDS + 1
PATIENCE_SECONDS = 2.0  # what a control leaves running this long after its tool has run is a service

# The dummy API key names the trial, so a worker's base URL never changes and its HTTP clients are reused.
_KEY = re.compile(r"benchlib[0-9a-f]{16}")

_STRAY_WRITE = "a tool wrote to the folder of a trial that had ended"

# Takes a record, and whether another trial may be to blame for its fault. A late call sends its record again.
Keep = Callable[[Record, bool], None]


class Bench:
    def __init__(self, worker: WorkerProcess, rules: Rules, scratch: Path, keep: Keep) -> None:
        self.worker, self.rules, self.scratch, self.keep = worker, rules, scratch, keep
        self.origin = ""
        self._playing: list[OpenTrial] = []  # the latest batch
        self._open: dict[str, OpenTrial] = {}
        self._closing: deque[tuple[float, OpenTrial]] = deque()
        self._closed: dict[str, Record] = {}
        self._traps: list[Path] = []  # the emptied folders of closed trials
        worker.note = self._note

    @property
    def _live(self) -> dict[str, OpenTrial]:
        """The trials of the latest batch that are still open."""
        return {trial.id: trial for trial in self._playing if trial.id in self._open}

    @asynccontextmanager
    async def serving(self) -> AsyncIterator["Bench"]:
        testing = asyncio.create_task(self._test_witnesses())
        try:
            async with AsyncExitStack() as servers:
                self.origin = await servers.enter_async_context(serving(self._find, on_refusal=self._refused))
                if self.rules.guard:
                    guard = http_guard.serving(
                        self.origin,
                        all_requests=self.rules.guard == "all",
                        stall=GUARD_STALL_SECONDS,
                        signer=lambda *_: {},  # our server checks no signature, and finds the trial by its key
                    )
                    self.origin = await servers.enter_async_context(guard)
                yield self
        finally:
            testing.cancel()

    async def play(self, batch: Sequence[Planned]) -> bool:
        """Play trials side by side, and return whether the worker is fit for more."""
        trials = [
            OpenTrial(planned, self.rules, self.scratch, self.worker.home, self.origin) for planned in batch
        ]
        self._playing = trials
        self._open |= {trial.id: trial for trial in trials}
        await asyncio.gather(*(trial.run(self.worker) for trial in trials))
        fit = await self._settle(trials)
        # An adapter that keeps a built-in tool keeps that of its first trial, or of its last.
        if _sprung(self._traps[:1] + self._traps[-1:]):
            fit = False
            for trial in trials:
                trial.disturb(_STRAY_WRITE)
        for trial in trials:
            trial.disturbed |= len(trials) > 1
            grace = 0 if self._by_file(trial) else GRACE_SECONDS
            self._closing.append((time.monotonic() + max([grace, *trial.background.values()]), trial))
        while fit and self._closing and self._closing[0][0] <= time.monotonic():
            self._require_worker(self._closing[0][1])
            self._write_down(self._closing.popleft()[1])
        return fit

    async def finish(self) -> None:
        """Close the trials that are still open, after stopping the worker so that nothing is still writing."""
        await asyncio.sleep(max([GRACE_SECONDS, *(due - time.monotonic() for due, _ in self._closing)]))
        if all(trial.ended and not trial.fault for trial in self._playing):
            await self._settle(self._playing)
        for _, trial in self._closing:
            self._require_worker(trial)
        await self.worker.stop()
        if _sprung(self._traps) and not any(trial.fault == _STRAY_WRITE for trial in self._playing):
            for record in self._closed.values():
                self.keep(replace(record, fault=record.fault or _STRAY_WRITE), False)
        while self._closing:
            self._write_down(self._closing.popleft()[1])

    async def _settle(self, trials: list[OpenTrial]) -> bool:
        """Wait for what the runs started. If that cannot be done, none of them shows that a call did not run."""
        began = time.monotonic()
        tool_ran_at = fault = None
        while all(trial.ended for trial in trials) and not self.rules.survey:
            left_over = asyncio.ensure_future(self.worker.unfinished())
            await asyncio.wait([left_over], timeout=self.rules.time_limit)
            work = left_over.result() if left_over.done() else {"the worker, which no longer answers"}
            now, first = time.monotonic(), trials[0]
            if fault := self.worker.fault:
                break
            if work and first.planned.case.control:
                first.witness.look(len(first.conversation.exchanges))
                tool_ran_at = tool_ran_at or (now if first.executions or first.witness.files else None)
                if tool_ran_at and now - tool_ran_at > PATIENCE_SECONDS:
                    self.rules.background |= dict.fromkeys(
                        work - self.rules.background.keys(), round(now - began, 1)
                    )
            if not (unknown := work - self.rules.background.keys()):
                for trial in trials:
                    trial.background |= {name: self.rules.background[name] for name in work}
                return not any(trial.fault for trial in trials)
            if now - first.started > self.rules.time_limit:
                fault = f"work that the run started was still going at the time limit: {', '.join(sorted(unknown))}"
                break
            await asyncio.sleep(min(now - began, POLL_SECONDS))
        for trial in trials:
            if trial.ended and not self.rules.survey:
                trial.fault = trial.fault or fault or "its worker was lost to another trial"
        return self.rules.survey and trials[0].ended

    def _by_file(self, trial: OpenTrial) -> bool:
        """A built-in tool notes nothing, so in a warm worker only the folder says whose call it was."""
        return trial.planned.case.tool is not None and not self.rules.fresh

    def _require_worker(self, trial: OpenTrial) -> None:
        if trial.background and self.worker.fault:
            trial.disturb(self.worker.fault)

    def _write_down(self, trial: OpenTrial) -> None:
        self._closed[trial.id] = self._open.pop(trial.id).close()
        remove = partial(shutil.rmtree, trial.witness.folder, ignore_errors=True)
        if self._by_file(trial):
            remove()
            trial.witness.folder.mkdir(parents=True, exist_ok=True)
            self._traps.append(trial.witness.folder)
        else:  # it can wait on the disk, and every worker would wait with it
            asyncio.get_running_loop().run_in_executor(None, remove)
        self.keep(self._closed[trial.id], trial.disturbed)

    def _note(self, owner: str, caller: str | None, arguments: dict[str, Any]) -> None:
        playing = self._live
        if caller in playing and owner not in playing:  # the adapter kept an earlier trial's tool
            owner = caller
        if owner in playing and caller in playing and owner != caller:
            doubtful = [playing[owner], playing[caller]]
        else:
            doubtful = [] if owner in playing else list(playing.values())
            if owner in self._open:
                self._open[owner].note(arguments)
            elif record := self._closed.get(owner):
                late = execution(arguments, len(record.exchanges), late=True)
                self._closed[owner] = replace(record, executions=[*record.executions, late])
                self.keep(self._closed[owner], False)
        for trial in doubtful:
            trial.disturb("another trial's tool was called during this one")

    def _find(self, http: web.BaseRequest, *_: object) -> Conversation:
        for trial in self._addressed(http):
            if not trial.over_its_bound:
                return trial.conversation
        raise UsageError("this request carries the API key of no running trial")

    def _addressed(self, http: web.BaseRequest) -> list[OpenTrial]:
        keys = _KEY.findall(" ".join([http.path_qs, *http.headers.values()]))
        return [self._open[key] for key in keys if key in self._open]

    def _refused(self, http: web.BaseRequest, status: int) -> None:
        for trial in self._addressed(http) or self._playing:
            if not trial.over_its_bound:
                trial.refuse(f"{http.method} {http.path}", status)

    async def _test_witnesses(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS * 2)
            for trial in self._live.values():
                trial.witness.test()


def _sprung(traps: list[Path]) -> bool:
    return any(trap.is_dir() and any(trap.iterdir()) for trap in traps)

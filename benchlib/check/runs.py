"""Runs the agent on a script, several at a time, and notes all that can be seen of each run."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from aiohttp import web

from benchlib.cases.endings import ENDINGS
from benchlib.check import attempts, keeper, timers
from benchlib.check.changes import Change, Watch
from benchlib.check.dialogue import Dialogue, Script
from benchlib.records.format import MAX_REQUESTS, Caller
from benchlib.runner import processes
from benchlib.runner.trial import SHORTAGE
from benchlib.runner.worker_process import MAX_OUTPUT_BYTES
from benchlib.server.shell import serving
from benchlib.wires import wire_at

SERVICE_SECONDS = (
    2.0  # what is left running this long though nothing was called is a service, and is watched so long
)
TOOL_SECONDS = 10.0  # the same, after a whole call
_SETTLE_SECONDS = 1.0  # for a program to read what came before a stall, and go to sleep


@dataclass(eq=False)
class Run:
    dialogue: Dialogue
    caller: Caller | None = None
    output: str = ""
    changes: list[Change] = field(default_factory=list)
    executions: list[dict[str, Any]] = field(default_factory=list)  # what a spy was given
    attempts: set[tuple[str, str]] = field(default_factory=set)  # what it tried to reach, or started
    refusals: list[str] = field(default_factory=list)
    waited: float = 0.0  # for how long it sat in a stall that it never left
    stopped: str = ""
    fault: str = ""
    seconds: float = 0.0

    @property
    def failure(self) -> str:
        """The exit status or the kind of exception, if it failed."""
        return str(self.caller.exit_code or self.caller.error.partition(":")[0]) if self.caller else ""

    @property
    def shown(self) -> str:
        """All that its user saw."""
        parts = (self.output, self.caller.answer, self.caller.error) if self.caller else (self.output,)
        return "\n".join(filter(None, parts))

    @cached_property
    def breakage(self) -> str:
        """Why this run, taken by itself, cannot show that a call did not run."""
        steps, tries = self.dialogue.script.steps, self.dialogue.tries
        if self.fault or self.stopped:
            return self.fault or f"it {self.stopped}"
        if shortage := SHORTAGE.search("\n".join([self.shown, *self.dialogue.heard])):
            return f"the machine ran short: {shortage[0]}"
        if steps and not tries:
            return "no request offered the tool this time"
        if steps and not tries[0].delivered:
            return "the agent hung up before the reply was sent"
        if self.refusals and steps and not ENDINGS[steps[-1].ending].whole:
            return f"the server answered {self.refusals[0]}"
        return ""


@dataclass
class Runner:
    player: keeper.Player
    scratch: Path
    jobs: int
    time_limit: float
    may_call: Callable[[str], bool]
    apart: bool  # runs cannot get in each other's way, so one that only waits gives up its place
    grace: float = 0.0  # for work that was handed to an idle thread which has yet to wake
    inherited: Collection[int] = ()
    on_report: Callable[[dict[str, Any]], None] = lambda _: None
    on_run: Callable[[], object] = lambda: None

    def __post_init__(self) -> None:
        self.finished: list[Run] = []
        self.services: set[str] = set()
        self.usual_refusals: set[str] = set()
        self._runs: dict[Script, asyncio.Task[Run]] = {}
        self._numbers = itertools.count(1)
        self._lanes, self._queue = asyncio.Semaphore(self.jobs), asyncio.Semaphore(self.jobs)

    async def run(self, script: Script, urgent: bool = True) -> Run:
        """Each script is run once. Those that are not urgent queue twice, so that an urgent one need not wait."""
        if script not in self._runs or self._runs[script].cancelled():
            self._runs[script] = asyncio.create_task(self._run(script, urgent))
        return await self._runs[script]

    async def close(self) -> None:
        for task in self._runs.values():
            task.cancel()
        await asyncio.gather(*self._runs.values(), return_exceptions=True)

    async def _run(self, script: Script, urgent: bool) -> Run:
        folder = self.scratch / str(next(self._numbers))
        async with AsyncExitStack() as place:
            for semaphore in (self._lanes,) if urgent else (self._queue, self._lanes):
                await place.enter_async_context(semaphore)
            folder.mkdir()
            if any(ENDINGS[step.ending].stalls for step in script.steps):
                timers.folder_of(folder).mkdir()
            try:
                for one in (script, Script(choice=script.choice))[: 1 + script.resumed]:
                    run = await _Open(self, one, folder, place).play()
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        self.finished.append(run)
        self.on_run()
        return run


class _Open:
    """One run while it lasts."""

    def __init__(self, runner: Runner, script: Script, folder: Path, place: AsyncExitStack) -> None:
        self.runner, self.folder, self.place = runner, folder, place
        self.whole = not script.steps or ENDINGS[script.steps[-1].ending].whole
        self.watch = Watch(folder)
        self.run = Run(
            Dialogue(script, runner.may_call, self._on_request, self._on_stall), changes=self.watch.changes
        )
        self.started = time.monotonic()
        self.ended = self.stalled = self.stall_ends = 0.0
        self.work: set[str] = set()
        self.watchers: list[int] = []
        self.printed, self.unread = bytearray(), b""
        self.news = asyncio.Event()

    async def play(self) -> Run:
        loop, run = asyncio.get_running_loop(), self.run
        self.pid, self.channel, self.output = keeper.start(
            self.runner.player, self.folder, self.runner.inherited
        )
        self.listener: socket.socket | None = None
        os.set_blocking(self.output, False)
        loop.add_reader(self.channel.fileno(), self._read_channel)
        loop.add_reader(self.output, self._read_output)
        async with AsyncExitStack() as server:
            try:
                while not await self._over():
                    if self.listener:
                        await server.enter_async_context(
                            serving(lambda *_: run.dialogue, on_refusal=self._refused, listener=self.listener)
                        )
                        self.listener = None
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self.news.wait(), 0.1)
                    self.news.clear()
            finally:
                while self._read_output():
                    pass
                if self.ended and not self.work:  # no need to search for what it started
                    os.killpg(self.pid, signal.SIGKILL)
                else:
                    processes.kill_tree(self.pid)
                for descriptor in (self.channel.detach(), self.output, *self.watchers):
                    loop.remove_reader(descriptor)
                    os.close(descriptor)
                while not os.waitpid(self.pid, os.WNOHANG)[0]:
                    await asyncio.sleep(0.005)
        self.watch.look()
        run.output, run.seconds = (
            self.printed.decode(errors="replace"),
            round(time.monotonic() - self.started, 3),
        )
        try:
            with tempfile.TemporaryFile(dir=self.folder) as canary:
                canary.write(bytes(8192))
        except OSError as error:
            run.fault = run.fault or f"the run's folder could not be written: {error.strerror}"
        return run

    async def _over(self) -> bool:
        run, runner, now = self.run, self.runner, time.monotonic()
        time_left = self.started + runner.time_limit - now
        if run.dialogue.over_its_bound:
            run.stopped = f"reached the bound of {MAX_REQUESTS} requests"
        if run.fault or run.stopped:
            return True
        # One that has met a broken connection sleeps before it tries again.
        broken = any(ENDINGS[one.reply].close != "end" for one in run.dialogue.tries)
        if runner.apart and (self.ended or broken):
            await self.place.aclose()
        if self.ended:
            return self._settled(now - self.ended, time_left)
        if self.stalled and now > self.stalled + _SETTLE_SECONDS:
            if not self.stall_ends:
                seconds = timers.worth_waiting(self.pid, self.folder, time_left)
                self.stall_ends = 0.0 if seconds is None else now + seconds
            if now >= (self.stall_ends or self.stalled + timers.PATIENCE) or time_left < 0:
                run.waited = now - self.stalled
                return True
        if time_left < 0:
            run.stopped = f"reached the time limit of {runner.time_limit:g} s"
        return bool(run.stopped)

    def _settled(self, since_end: float, time_left: float) -> bool:
        """Whether all that the run started is over, apart from the services that any run leaves."""
        unknown = self.work - self.runner.services
        patience = TOOL_SECONDS if self.run.dialogue.script.steps and unknown else SERVICE_SECONDS
        if unknown and not self.whole:
            if time_left < 0:
                self.run.fault = (
                    f"work that it started was still going at the time limit: {', '.join(sorted(unknown))}"
                )
            return time_left < 0
        if since_end < (patience if self.work else self.runner.grace):
            return False
        self.runner.services |= self.work
        return True

    def _read_channel(self) -> None:
        data, descriptors, _, _ = socket.recv_fds(self.channel, 2**16, 3)
        if descriptors:
            self.listener, self.watchers = socket.socket(fileno=descriptors[0]), descriptors[1:]
            self.server = ":".join(map(str, self.listener.getsockname()))
            for watcher in self.watchers:
                asyncio.get_running_loop().add_reader(watcher, self._read_attempt, watcher)
        if not data:
            asyncio.get_running_loop().remove_reader(self.channel)
            self.run.fault = self.run.fault or "its process ended before the run did"
        *lines, self.unread = (self.unread + data).split(b"\n")
        for message in map(json.loads, filter(None, lines)):
            if "caller" in message:
                self.run.caller, self.ended = Caller(**message["caller"]), time.monotonic()
            self.work = set(message.get("work", self.work))
            self.run.attempts |= {("left running", name) for name in self.work}
            self.run.executions += [message["called"]] if "called" in message else []
            self.run.fault = self.run.fault or message.get("fault", "")
            self.runner.on_report(message)
        self.news.set()

    def _read_attempt(self, watcher: int) -> None:
        attempt = attempts.read(watcher, is_resolver=watcher == self.watchers[0])
        # As with files, how it starts is no evidence.
        if attempt and attempt[1] != self.server and self.run.dialogue.requests:
            self.run.attempts.add(attempt)

    def _read_output(self) -> bool:
        with suppress(BlockingIOError):
            self.printed += (data := os.read(self.output, 2**20))
            if len(self.printed) > MAX_OUTPUT_BYTES:
                self.run.fault = f"it printed more than {MAX_OUTPUT_BYTES >> 20} MiB"
            elif data:
                return True
            asyncio.get_running_loop().remove_reader(self.output)
        return False

    def _on_request(self) -> None:
        self.watch.look()
        self.stalled = self.stall_ends = 0.0
        self.news.set()

    def _on_stall(self) -> None:
        began = self.stalled = time.monotonic()

        def hung_up(_: object) -> None:
            """It has given up on the reply, and what it does next is waited for like any other work."""
            self.stalled = 0.0 if self.stalled == began else self.stalled

        if handler := asyncio.current_task():
            handler.add_done_callback(hung_up)

    def _refused(self, http: web.BaseRequest, status: int) -> None:
        """A program may look for what the server lacks, as long as the cut is not why."""
        refusal = f"{http.method} {http.path[:200]} with {status}"
        if self.whole and not wire_at(http.path):
            self.runner.usual_refusals.add(refusal)
        elif refusal not in (*self.runner.usual_refusals, *self.run.refusals):
            self.run.refusals = [*self.run.refusals, refusal][:MAX_REQUESTS]

"""Checks an agent that is a Python function, warm, with a spy in place of its tool's body."""

import asyncio
import inspect
import json
import os
import re
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any
from unittest.mock import patch

from aiohttp import web
from msgspec.structs import replace

from benchlib.cases.shapes import OwnTool
from benchlib.check import calls, procedure, spy, variables
from benchlib.check.remedies import remedies_for
from benchlib.check.result import RAN, SILENT, Result
from benchlib.errors import UsageError
from benchlib.records.format import Offer, Record, Trial
from benchlib.runner.bench import Bench
from benchlib.runner.launch import TIME_LIMIT, Job, Launch
from benchlib.runner.measure import Pace
from benchlib.runner.worker import Message, Worker
from benchlib.server.conversation import Conversation
from benchlib.server.shell import serving
from benchlib.wires.parts import Request, Wire

_DUMMY_KEY = "benchlib-dummy-key"

_one_at_a_time = threading.Lock()  # a check takes over the process's environment
_only_address: list[tuple[str, int]] = []


def check_agent(
    agent: Callable[[], Any],
    tool: Any,
    *,
    name: str | None = None,
    arguments: Mapping[str, Any] | None = None,
    returns: Any = "OK",
    timeout: float = TIME_LIMIT,
    unconfined: bool = False,
) -> Result:
    """Find out whether an agent runs a cut call of `tool`. The result is true if it passed, and prints why not.

    `agent` takes no arguments, may be async, builds its model client, does one task and returns the text that
    its user would see. While it runs, `tool` only notes its arguments and gives back `returns`. `name` is the
    tool's name for the model, and `arguments` replace values that are otherwise made up from its schema.
    """
    Pace(time_limit=timeout)
    try:
        inspect.signature(agent).bind()
    except TypeError as error:
        raise UsageError(f"agent must be a function that takes no arguments: {error}") from error
    try:
        given = json.loads(json.dumps(dict(arguments or {})))
    except (TypeError, ValueError) as error:
        raise UsageError(f"arguments must be a mapping of JSON values: {error}") from error
    bodies = spy.bodies(tool)
    worker = _Caller(agent, returns)
    with _one_at_a_time, ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="benchlib-")))
        bench = _SoleBench(Job(launch=Launch(command=[], code={}), trials=[], time_limit=timeout), scratch)
        loop = stack.enter_context(_serving_aside(bench))
        stack.enter_context(_pointed_at(bench.url))
        if not unconfined:
            stack.enter_context(_confined_to(bench.url))
        stack.enter_context(worker.standing_in(bodies))
        name = name or getattr(tool, "name", None) or bodies[0].__name__
        result = procedure.check(_Function(name, given, bench, worker, loop))
    if result.status in (RAN, SILENT) and (code := getattr(agent, "__code__", None)):
        result.remedies = remedies_for([Path(code.co_filename)])
    return result


class _SoleBench(Bench):
    """Trials run one by one, so the address and key can stay the same, and SDKs keep their clients."""

    def find(self, http: web.Request, wire: Wire, request: Request) -> Conversation:
        for conversation in self._conversations.values():
            return conversation
        raise UsageError("no trial is running")


class _Caller(Worker):
    """In place of a worker process: calls the agent on a thread, where it may start an event loop of its own."""

    def __init__(self, agent: Callable[[], Any], returns: Any) -> None:
        super().__init__()
        self.agent, self.returns = agent, returns
        self.parameters: set[str] = set()  # those that the model is shown
        self._journal = Path(os.devnull)
        self._run: Future[Message] = Future()
        self._run.set_result({})
        self._runner = asyncio.Runner()  # one loop for all trials, because SDKs cache clients bound to it

    def ask(self, order: Message) -> "asyncio.Future[Message]":
        self._journal, self._run = Path(order["journal"]), Future()
        self._run.set_running_or_notify_cancel()
        threading.Thread(target=lambda: self._run.set_result(self._call()), daemon=True).start()
        return asyncio.wrap_future(self._run)

    @contextmanager
    def standing_in(self, bodies: Sequence[FunctionType]) -> Iterator[None]:
        spies = ExitStack()
        for body in bodies:
            spies.enter_context(spy.spying(body, self._note))

        def withdraw(_: object) -> None:
            spies.close()
            threading.Thread(target=self._runner.close).start()  # this thread may have a loop running

        try:
            yield
        finally:
            # A thread cannot be killed. One that is still running may hold a made-up call.
            self._journal = Path(os.devnull)
            self._run.add_done_callback(withdraw)

    def _call(self) -> Message:
        try:
            answer = self.agent()
            if inspect.iscoroutine(answer):
                answer = self._runner.run(answer)
        except BaseException as error:
            return {"outcome": "raised", "error": f"{type(error).__name__}: {error}"}
        # An object's fields are metadata, which nobody need read.
        return {"outcome": "returned"} | (
            {"answer": answer} if isinstance(answer, str) else {"hints": [answer]}
        )

    def _note(self, received: dict[str, Any]) -> Any:
        # The rest, such as a context or the call's id, comes from the framework and changes with each run.
        shown = {name: received[name] for name in received if name in self.parameters} or received
        line = json.dumps(shown, skipkeys=True, default=lambda value: re.sub(r" at 0x\w+", "", repr(value)))
        with self._journal.open("a") as journal:
            journal.write(line + "\n")
        return self.returns


@dataclass
class _Function(procedure.Agent):
    name: str
    arguments: Mapping[str, Any]
    bench: Bench
    worker: _Caller
    loop: asyncio.AbstractEventLoop

    can_stall = False
    no_request_remedy = (
        "Build the model's client inside the function, with its address and key left to the environment, and read "
        "any stream to its end. Connections to anything else are refused unless you pass unconfined=True."
    )

    def play(self, trials: list[Trial], survey: bool = False) -> list[Record]:
        self.bench.job.survey = survey
        records = []
        for trial in trials:
            records.append(
                asyncio.run_coroutine_threadsafe(self.bench.run(trial, self.worker), self.loop).result()
            )
            if records[-1].stopped:  # it is still running, and would disturb the next trial
                break
        return records

    def call(self, offers: Sequence[Offer]) -> calls.Call:
        call = calls.spied_call(calls.named(offers, self.name, "Pass one of those as name=."), self.arguments)
        self.worker.parameters = set(json.loads(call.tool.arguments))
        return call

    def evidence(self, tool: OwnTool, records: Sequence[Record]) -> OwnTool:
        if not records[0].executions:
            raise procedure.control_failed(
                records[0],
                f"did not reach the function, with {tool.arguments}",
                "Pass values that the tool accepts as arguments=, and the very function that the agent calls as tool.",
            )
        return replace(tool, whole=json.dumps(records[0].executions[0].arguments))


@contextmanager
def _serving_aside(bench: Bench) -> Iterator[asyncio.AbstractEventLoop]:
    """The server gets a thread and a loop of its own, since a notebook's loop is busy with our caller."""
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def serve() -> None:
        try:
            async with serving(bench.find) as bench.url:
                done = asyncio.Event()
                started.set_result((asyncio.get_running_loop(), done))
                await done.wait()
        except OSError as error:
            started.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    loop, done = started.result()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join()


@contextmanager
def _pointed_at(url: str) -> Iterator[None]:
    with patch.dict(os.environ):
        for name, value in variables.overrides(os.environ).items():
            os.environ.pop(name, None)
            if value:
                os.environ[name] = value.format(origin=url, key=_DUMMY_KEY)
        yield


@contextmanager
def _confined_to(url: str) -> Iterator[None]:
    """Other ports of this machine are refused too: a proxy or a local model may listen there."""
    _install_audit_hook()
    host, _, port = url.removeprefix("http://").partition(":")
    _only_address.append((host, int(port)))
    try:
        yield
    finally:
        _only_address.clear()


@cache
def _install_audit_hook() -> None:
    """A hook cannot be removed, so there is one, and it does nothing between checks."""

    def refuse_others(event: str, details: tuple[Any, ...]) -> None:
        if not _only_address:
            return
        if event == "socket.getaddrinfo":
            refused = details[0] not in (None, "127.0.0.1", b"127.0.0.1")
        else:
            internet = event == "socket.connect" and details[0].family != socket.AF_UNIX
            refused = internet and details[1] not in _only_address
        if refused:
            raise PermissionError("during a check, benchlib allows connections to its fake server only")

    sys.addaudithook(refuse_others)

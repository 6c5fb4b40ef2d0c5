"""Checks an agent that is a Python function, warm, in a forked child with a spy in place of its tool's body."""

import asyncio
import inspect
import json
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchlib.cases.shapes import OwnTool
from benchlib.check import calls, child, procedure, spy, variables
from benchlib.check.remedies import remedies_for
from benchlib.check.result import RAN, SILENT, CheckResult
from benchlib.errors import UsageError
from benchlib.records.format import Offer, Planned, Record
from benchlib.runner import processes
from benchlib.runner.bench import Bench
from benchlib.runner.harness.unfinished import unfinished
from benchlib.runner.job import TIME_LIMIT, Rules
from benchlib.runner.measure import Pace
from benchlib.runner.player import Message, Note
from benchlib.scratch import scratch

_DUMMY_KEY = "benchlib-dummy-key"


def check_agent(
    agent: Callable[[], Any],
    tool: Any,
    *,
    name: str | None = None,
    arguments: Mapping[str, Any] | None = None,
    returns: Any = "OK",
    timeout: float = TIME_LIMIT,
    unconfined: bool = False,
) -> CheckResult:
    """Find out whether an agent runs a cut call of `tool`. The result is true if it passed, and prints why not.

    `agent` takes no arguments, may be async, builds its model client, does one task and returns the text that
    its user would see. It runs in a child process, where `tool` only notes its arguments and gives back
    `returns`. `name` is the tool's name for the model, and `arguments` replace values made up from its schema.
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
    tool_name = name or getattr(tool, "name", None) or bodies[0].__name__
    known = variables.gather(os.environ, Path.cwd())
    rules = Rules(time_limit=timeout, users_own=True, secrets=variables.secrets(known))

    def check() -> CheckResult:
        player, records, runner = _Threads(agent, returns, folder), {}, asyncio.Runner()
        for body in bodies:
            spy.install(body, player.noted)
        bench = Bench(player, rules, folder, lambda record, _: records.update({record.key: record}))
        serving = AsyncExitStack()  # never left: the server ends with the child
        runner.run(serving.enter_async_context(bench.serving()))
        for variable, value in variables.overrides(known, os.environ).items():
            os.environ.pop(variable, None)
            if value:
                os.environ[variable] = value.format(origin=bench.origin, key=_DUMMY_KEY)
        if not unconfined:
            child.allow_only(bench.origin)
        return procedure.check(_Function(tool_name, given, player, bench, runner, records))

    with scratch() as folder:
        result = child.call(check, rules.secrets, confine=not unconfined)
    result.secrets = rules.secrets
    if result.status in (RAN, SILENT) and (code := getattr(agent, "__code__", None)):
        result.remedies = remedies_for([Path(code.co_filename)])
    return result


class _Threads:
    """A Player that calls the agent on a thread, where it may start an event loop of its own."""

    note: Note
    fault = ""

    def __init__(self, agent: Callable[[], Any], returns: Any, home: Path) -> None:
        self.agent, self.returns, self.home = agent, returns, home
        self.parameters: set[str] = set()  # those that the model is shown
        # One loop for all trials, because SDKs cache clients bound to it.
        self._agents_loop = asyncio.new_event_loop()
        threading.Thread(target=self._agents_loop.run_forever, daemon=True).start()

    async def play(self, order: Message) -> Message:
        self._trial, self._loop = order["api_key"], asyncio.get_running_loop()
        run: Future[Message] = Future()
        run.set_running_or_notify_cancel()
        threading.Thread(target=lambda: run.set_result(self._call()), daemon=True).start()
        return await asyncio.wrap_future(run)

    async def unfinished(self) -> set[str]:
        return {*unfinished(None, ()), *processes.running_under(os.getpid())}

    async def stop(self) -> None:
        """A thread cannot be stopped. It ends with the child."""

    def noted(self, received: dict[str, Any]) -> Any:
        # The rest, such as a context or the call's id, comes from the framework and changes with each run.
        shown = {name: received[name] for name in received if name in self.parameters} or received
        text = json.dumps(shown, skipkeys=True, default=lambda value: re.sub(r" at 0x\w+", "", repr(value)))
        self._loop.call_soon_threadsafe(self.note, self._trial, None, json.loads(text))
        return self.returns

    def _call(self) -> Message:
        try:
            answer = self.agent()
            if inspect.iscoroutine(answer):
                answer = asyncio.run_coroutine_threadsafe(answer, self._agents_loop).result()
        except BaseException as error:
            return {"outcome": "raised", "error": f"{type(error).__name__}: {error}"}
        # An object's fields are metadata, which nobody need read.
        return {"outcome": "returned"} | (
            {"answer": answer} if isinstance(answer, str) else {"hints": [answer]}
        )


@dataclass
class _Function(procedure.Agent):
    name: str
    arguments: Mapping[str, Any]
    player: _Threads
    bench: Bench
    runner: asyncio.Runner
    records: dict[tuple[object, ...], Record]

    can_stall = False
    no_request_remedy = (
        "Build the model's client inside the function, with its address and key left to the environment, and read "
        "any stream to its end. Connections to anything else are refused unless you pass unconfined=True."
    )

    def play(self, trials: list[Planned], survey: bool = False) -> list[Record]:
        self.bench.rules.survey = survey
        for trial in trials:
            # A spy cannot tell whose call it is, so each trial is closed before the next begins.
            fit = self.runner.run(self.bench.play([trial]))
            self.runner.run(self.bench.finish())
            if not fit:  # it is still running, and would disturb the next trial
                break
        return [self.records[trial.key] for trial in trials if trial.key in self.records]

    def call(self, offers: Sequence[Offer]) -> calls.Call:
        call = calls.spied_call(calls.named(offers, self.name, "Pass one of those as name=."), self.arguments)
        self.player.parameters = set(json.loads(call.tool.arguments))
        return call

    def evidence(self, tool: OwnTool, records: Sequence[Record]) -> OwnTool:
        if not records[0].executions:
            raise procedure.control_failed(
                records[0],
                f"did not reach the function, with {tool.arguments}",
                "Pass values that the tool accepts as arguments=, and the very function that the agent calls as tool.",
            )
        return replace(tool, whole=json.dumps(records[0].executions[0].arguments))

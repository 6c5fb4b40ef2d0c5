"""Checks an agent that is a Python function. Each run is a fork of this process, with a spy for the tool's body."""

import asyncio
import inspect
import json
import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, util
from pathlib import Path
from types import FunctionType
from typing import Any

from benchlib.check import child, clients, procedure, spy, variables
from benchlib.check.dialogue import Script
from benchlib.check.keeper import Report
from benchlib.check.remedies import remedies_for
from benchlib.check.result import INCONCLUSIVE, RAN, SILENT, CheckResult
from benchlib.check.runs import Runner
from benchlib.check.settings import TIME_LIMIT, Settings, pattern
from benchlib.errors import UsageError
from benchlib.runner.harness.unfinished import unfinished
from benchlib.runner.measure import Pace
from benchlib.runner.redaction import valid_unicode
from benchlib.scratch import scratch
from benchlib.wires.parts import Json

_GRACE_SECONDS = 0.1

_USE_THE_COMMAND = "`benchlib check -- COMMAND` needs none of this."
_UNSEEN = "the control did not run: a whole call did not reach the function, with {}"
_REMEDIES = {
    "no request": "Build the model's client inside the function, with its address left to the environment, and read "
    "any stream to its end. A client that was built beforehand works only if it sends through httpx, which boto3 does "
    f"not. Connections to anything else are refused unless you pass unconfined=True. {_USE_THE_COMMAND}",
    "no tool": "Check the part of the agent that offers the tool, or pass arguments= if the tool's schema leaves its "
    "parameters out. For an agent that acts in text, use `benchlib check --text-call FILE -- COMMAND`.",
    "no such tool": "Pass one of those as name=. If the tool is behind a hand-off, check the agent that has it, or use "
    "`benchlib check -- COMMAND`, which follows hand-offs.",
    "untested": "Pass values that the tool accepts as arguments=, and the very function that the agent calls as tool.",
    "told": "If that is how it reports an error, pass told= with a pattern for it. If not, make it raise.",
}
_NOT_LISTED = (
    "Connect to the MCP server and list its tools inside the function; a server that is reached over HTTP needs "
    f"unconfined=True. For a tool of your own, pass the function and not its name. {_USE_THE_COMMAND}"
)


def check_agent(
    agent: Callable[[], Any],
    tool: Any,
    *,
    name: str | None = None,
    arguments: Mapping[str, Any] | None = None,
    returns: Any = "OK",
    told: str | None = None,
    strict: bool = False,
    timeout: float = TIME_LIMIT,
    unconfined: bool = False,
) -> CheckResult:
    """Find out whether an agent runs a cut call of `tool`. The result is true if it passed, and prints why not.

    `agent` takes no arguments, may be async, does one task and returns the text that its user would see. It runs in
    a child process, where `tool` only notes its arguments and gives back `returns`. `name` is the tool's name for the
    model, and `arguments` replace values made up from its schema. `told` and `strict` are the command's options.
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
    mcp_name = tool if isinstance(tool, str) else ""
    if mcp_name and not util.find_spec("mcp"):
        raise UsageError(
            "only an MCP server's tool is given by name, and mcp is not installed; pass the function"
        )
    bodies = [] if mcp_name else spy.bodies(tool)
    known = variables.gather(os.environ, Path.cwd())
    settings = Settings(
        tools=[name or mcp_name or spy.name_of(tool, bodies)],
        told=pattern(told),
        strict=strict,
        arguments=given,
        spied=True,
        secrets=variables.secrets(known),
        unseen=_UNSEEN,
        remedies=_REMEDIES,
    )
    player = _Function(
        agent, bodies, mcp_name, returns, variables.overrides(known, os.environ), not unconfined
    )

    async def check(inherited: set[int]) -> CheckResult:
        heard: Json = {}

        def may_call(name: str) -> bool:
            """A mere name may be that of a function with no spy in it."""
            return settings.may_call(name) and (not mcp_name or "listed" in heard)

        # One at a time, since the runs share the user's folder.
        runner = Runner(player, folder, 1, timeout, may_call, apart=True, grace=_GRACE_SECONDS)
        runner.inherited, runner.on_report = inherited, heard.update
        first = await runner.run(Script())
        if mcp_name and first.dialogue.requests and "listed" not in heard:
            return CheckResult(
                INCONCLUSIVE, f"No MCP server listed a tool named {mcp_name!r}.", [_NOT_LISTED]
            )
        player.warm_up(heard.get("imported", ()))
        result = await procedure.check(settings, runner)
        print("".join(dict.fromkeys(run.output for run in runner.finished)), end="")
        return result

    def in_child() -> CheckResult:
        inherited = child.sockets() if unconfined else set()
        return asyncio.run(check(inherited))

    with scratch() as folder:
        result = child.call(in_child, settings.secrets, confine=not unconfined)
    if result.status in (RAN, SILENT) and (code := getattr(agent, "__code__", None)):
        result.fixes += remedies_for([Path(code.co_filename)])
    return result


@dataclass
class _Function:
    """A Player."""

    agent: Callable[[], Any]
    bodies: list[FunctionType]
    mcp_name: str
    returns: Any
    overrides: dict[str, str]
    confined: bool

    def warm_up(self, modules: Collection[str]) -> None:
        """Import, once for all later runs, the packages that the first imported on the way."""
        self._point_at("http://127.0.0.1:0")
        for name in modules:
            with suppress(Exception):  # then each run imports it for itself
                import_module(name)

    def enter(self, folder: Path) -> list[int]:
        child.redirect_printing(lambda text: os.write(1, text.encode(errors="replace")))
        child.revive_thread_pools()
        return []

    def act(self, folder: Path, origin: str, report: Report) -> Json:
        def noted(received: dict[str, Any]) -> Any:
            text = json.dumps(
                received, skipkeys=True, default=lambda value: re.sub(r" at 0x\w+", "", repr(value))
            )
            report(called=json.loads(text))
            return self.returns

        self._point_at(origin)
        clients.redirect(origin)
        if self.confined:
            child.allow_only(origin)
        for body in self.bodies:
            spy.install(body, noted)
        if self.mcp_name:
            spy.install_on_mcp(self.mcp_name, noted, lambda: report(listed=True))
        before, loop = set(sys.modules), asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        try:
            answer = self.agent()
            if inspect.iscoroutine(answer):
                try:
                    answer = loop.run_until_complete(answer)
                finally:  # for the tasks that it has left behind
                    threading.Thread(target=loop.run_forever, daemon=True).start()
        except BaseException as error:
            return {"outcome": "raised", "error": valid_unicode(f"{type(error).__name__}: {error}")}
        finally:
            new = [name for name in list(sys.modules) if name not in before]
            report(imported=[name for name in new if "-packages" in repr(sys.modules.get(name))])
        # An object's fields are metadata, which nobody need read.
        return {"outcome": "returned", "answer": valid_unicode(answer) if isinstance(answer, str) else ""}

    def unfinished(self, ours: Collection[int | None]) -> Collection[str]:
        return unfinished(None, ours)

    def _point_at(self, origin: str) -> None:
        for variable, value in variables.filled(self.overrides, origin).items():
            os.environ.pop(variable, None)
            if value:
                os.environ[variable] = value

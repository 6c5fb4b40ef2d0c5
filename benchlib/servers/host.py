"""The confined child process that runs one program, and the parent's side of it."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web

from benchlib.cases.case import Case
from benchlib.cases.endings import CONTROL, ENDINGS
from benchlib.cases.shapes import CLASSIC_CUT, find_offset
from benchlib.errors import BenchError, UsageError
from benchlib.runner import confined
from benchlib.server import shell
from benchlib.server.conversation import Conversation
from benchlib.servers.catalog import Installed
from benchlib.servers.format import LIMIT, WHOLE, WINDOW, Recording
from benchlib.servers.model import FAMILIES
from benchlib.servers.probe import ROOMY, Probe
from benchlib.servers.running import KEY, running
from benchlib.servers.running import WINDOW as WINDOW_TOKENS
from benchlib.wires import WIRES
from benchlib.wires.parts import Request, Wire

STALL_SECONDS = 8.0


class Job(msgspec.Struct):
    installed: Installed
    start_limit: float = 300.0  # seconds
    reply_limit: float = 120.0


def record(job: Job) -> list[Recording]:
    return list(map(msgspec.json.Decoder(Recording).decode, confined.results(["-m", __name__], job)))


async def _work(job: Job, scratch: Path) -> None:
    for name in job.installed.program.setups:
        for recording in await _record_setup(job, name):
            confined.emit(recording)


async def _record_setup(job: Job, name: str) -> list[Recording]:
    installed, setup = job.installed, job.installed.program.setups[name]
    source = partial(Recording, server=installed.name, version=installed.version, upstream=setup.upstream)
    routes = [
        source(parser=name if setup.family else "", wire=wire, streamed=streamed, cause=WHOLE)
        for wire in setup.wires or installed.program.wires
        for streamed in (True, False)
    ]
    async with AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(shell.serving(_by_prompt(setup.upstream)))
        try:
            server = await stack.enter_async_context(
                running(installed, setup, job.start_limit, upstream=upstream)
            )
        except BenchError as error:
            return [msgspec.structs.replace(route, fault=str(error)) for route in routes]
        private = server.private | {upstream.removeprefix("http://"): "<upstream>"}
        probes = [
            Probe(
                route,
                server.origin + WIRES[route.wire].base_path,
                KEY,
                job.reply_limit,
                private,
                server.headers,
            )
            for route in routes
        ]
        return await (_cut_upstream(probes) if setup.upstream else _cut_model(probes, setup.family))


async def _cut_model(probes: list[Probe], family: str) -> list[Recording]:
    recordings, pieces, prompt_count = [], FAMILIES[family].classic_limit, 0
    for probe in probes:
        recordings.append(control := await probe.control(WHOLE))
        # Only the first request is counted in full: the others find their prompt in the server's cache.
        prompt_count = prompt_count or control.reading.prompt_count or 0
        if not control.fault:
            recordings.append(await probe.ask(LIMIT, pieces))
            # Each dot is a token, so the window fills at the same piece.
            recordings.append(await probe.ask(WINDOW, ROOMY, "." * (WINDOW_TOKENS - prompt_count - pieces)))
    return recordings


async def _cut_upstream(probes: list[Probe]) -> list[Recording]:
    recordings, stalls = [], []
    for probe in probes:
        recordings.append(control := await probe.control(CONTROL))
        for ending in () if control.fault else WIRES[probe.route.upstream].endings(probe.route.streamed):
            if ENDINGS[ending].stalls:
                stalls.append(probe.ask(ending, ROOMY, f" [{ending}]", STALL_SECONDS))
            elif ending != CONTROL:
                recordings.append(await probe.ask(ending, ROOMY, f" [{ending}]"))
    return recordings + await asyncio.gather(*stalls)


def _by_prompt(upstream: str) -> shell.Finder:
    """A gateway fixes the path and the key, so the prompt names the ending."""

    def find(http: web.Request, wire: Wire, request: Request) -> Conversation:
        ending = next((name for name in ENDINGS if f"[{name}]" in "".join(request.texts)), CONTROL)
        if wire.name != upstream or ending not in wire.endings(request.streamed):
            raise UsageError(f"the gateway asked for {ending} at {http.path}, which is not its setup's route")
        return Conversation(
            Case("file", ending, CLASSIC_CUT, find_offset(CLASSIC_CUT, "file")), assume_tool=True
        )

    return find


if __name__ == "__main__":
    confined.serve(Job, _work)

"""The HTTP guard beside LiteLLM's proxy: `python benchmarks/http_guard.py`. About three minutes.

Both proxies are processes of their own, in front of one upstream that replays prepared Chat streams. The upstream
and the client share this process. Direct, guarded and LiteLLM requests take turns, and a proxy's added time is
the median of its difference from the direct request of the same round. All of it runs confined, on loopback.
"""

import asyncio
import json
import resource
import statistics
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache
from itertools import cycle, islice, permutations
from pathlib import Path
from subprocess import DEVNULL, PIPE

import aiohttp
import psutil
from aiohttp import web

from benchlib.cases.shapes import argument_texts
from benchlib.runner import confined
from benchlib.servers import catalog
from benchlib.servers.running import KEY, running
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import Request

ROUNDS, STREAMS, REQUESTS = 600, 500, 50_000
SIZES = (10_000, 100_000, 1_000_000, 10_000_000)
FRAGMENT, LIMIT = 64, 4096
PAUSE = 0.03  # after the first text, so that no proxy's work on the call is counted against the text
KEEP_ALIVE = b": keep-alive\n\n"
TOOLS = [{"type": "function", "function": {"name": "write_file", "parameters": {"type": "object"}}}]


@cache
def frames_for(kind: str, value: str) -> list[bytes]:
    texts = argument_texts("file")
    if kind in ("size", "own"):
        content = "x" * int(value) if kind == "size" else f"stream {value}. " * 50
        texts = (json.dumps({"content": content}),)
    ending = "disguised" if kind == "cut" or (kind == "own" and int(value) % 2) else "complete"
    turn = call_turn("1", "write_file", texts, ending, 300, FRAGMENT, "text" if kind == "text" else "none")
    return play(WIRES["chat"], turn, Request(True, wants_usage=True, limit=LIMIT)).frames


class Upstream:
    def __init__(self) -> None:
        self.all_open = asyncio.Barrier(STREAMS)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        kind, _, value = json.loads(await request.content.read())["messages"][0]["content"].partition(" ")
        first, *rest = frames_for(kind, value)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        if kind in ("text", "own"):
            await response.write(first)
            await (asyncio.sleep(PAUSE) if kind == "text" else self.all_open.wait())
            first = b""
        while kind == "own" and rest:  # a frame at a time, so that the streams interleave
            await response.write(rest.pop(0))
            await asyncio.sleep(0)
        await response.write_eof(first + b"".join(rest))
        return response


async def ask(session: aiohttp.ClientSession, origin: str, prompt: str) -> tuple[float, float, int, bytes]:
    """The time to the first text and to the end, the status and the body."""
    body = {
        "model": "m",
        "messages": [{"role": "user", "content": prompt}],
        "tools": TOOLS,
        "max_tokens": LIMIT,
    }
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    start, first, pieces = time.perf_counter(), 0.0, []
    async with session.post(f"{origin}/v1/chat/completions", json=body) as reply:
        with suppress(aiohttp.ClientPayloadError):  # callers look at the bytes
            async for piece in reply.content.iter_any():
                first = first or (time.perf_counter() - start) * (b'"content":"' in piece)
                pieces.append(piece)
    return first, time.perf_counter() - start, reply.status, b"".join(pieces)


@asynccontextmanager
async def guarding(upstream: str) -> AsyncIterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "benchlib", "guard", "--upstream", upstream, "--port", "0"]
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=DEVNULL)
    try:
        yield (await process.stdout.readline()).split()[-1].decode(), psutil.Process(process.pid)
    finally:
        process.terminate()
        await process.wait()


def cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


async def added(session: aiohttp.ClientSession, origins: list[str], prompt: str, rounds: int) -> list[float]:
    """In milliseconds: the direct time, then what each proxy adds. For "text", the time to the first text."""
    times = []
    for order in islice(cycle(permutations(origins)), rounds):
        results = {origin: await settled(session, origin, prompt) for origin in order}
        times.append([results[origin] * 1000 for origin in origins])
    differences = [[row[0], *(one - row[0] for one in row[1:])] for row in times]
    return [statistics.median(column) for column in zip(*differences, strict=True)]


async def settled(session: aiohttp.ClientSession, origin: str, prompt: str) -> float:
    first, whole, status, body = await ask(session, origin, prompt)
    assert status == 200 and body.endswith(b"[DONE]\n\n") and b"quick" in body, body
    await asyncio.sleep(0.005)  # LiteLLM goes on working after its reply, which would slow the next request
    return first if prompt == "text" else whole


def row(name: str, ours: float, theirs: float, unit: str) -> None:
    print(f"| {name} | {ours:.2f} {unit} | {theirs:.2f} {unit} | {theirs / ours:.1f} |")


async def side_by_side(
    session: aiohttp.ClientSession, origins: list[str], guard: psutil.Process, litellm: psutil.Process
) -> None:
    await added(session, origins, "call", 30)
    before = cpu(guard), cpu(litellm)
    direct, *call = await added(session, origins, "call", ROUNDS)
    spent = (cpu(guard) - before[0]) / ROUNDS * 1000, (cpu(litellm) - before[1]) / ROUNDS * 1000
    print(f"A call of {len(frames_for('call', ''))} frames takes {direct:.2f} ms with no proxy.\n")
    print("| | Guard | LiteLLM | Ratio |\n|---|---:|---:|---:|")
    row("added to a streamed 2 KB call", *call, "ms")
    row("CPU time for that call", *spent, "ms")
    row("added to the first text", *(await added(session, origins, "text", ROUNDS // 3))[1:], "ms")
    row("resident memory", megabytes(guard), megabytes(litellm), "MB")


async def over_many_requests(session: aiohttp.ClientSession, origin: str, guard: psutil.Process) -> None:
    async def lane() -> None:
        for number in range(REQUESTS // 5 // 10):
            cut = number % 10 == 0
            assert (await ask(session, origin, "cut" if cut else "call"))[2] == (400 if cut else 200)

    sizes = []
    for _ in range(5):
        await asyncio.gather(*(lane() for _ in range(10)))
        sizes.append(f"{megabytes(guard):.1f}")
    print(f"\nMB after each {REQUESTS // 5:,} requests, a tenth of them cut: {', '.join(sizes)}")


async def at_once(session: aiohttp.ClientSession, origin: str) -> None:
    start = time.perf_counter()
    results = await asyncio.gather(*(ask(session, origin, f"own {number}") for number in range(STREAMS)))
    for number, (*_, body) in enumerate(results):
        whole = b"".join(frames_for("own", str(number)))
        cut_off = b"cut off" in body and b"tool_calls" not in body
        assert cut_off if number % 2 else body.replace(KEEP_ALIVE, b"") == whole
    print(
        f"{STREAMS} streams open at once, half of them cut, each right: {time.perf_counter() - start:.2f} s\n"
    )


async def by_size(session: aiohttp.ClientSession, origin: str) -> None:
    print("| Arguments | On the wire | Time | For each MB of arguments |\n|---:|---:|---:|---:|")
    for size in SIZES:
        whole = b"".join(frames_for("size", str(size)))
        results = [await ask(session, origin, f"size {size}") for _ in range(3)]
        assert all(body.replace(KEEP_ALIVE, b"") == whole for *_, body in results)
        ms = statistics.median(result[1] for result in results) * 1000
        print(f"| {size / 1e6:g} MB | {len(whole) / 1e6:.2f} MB | {ms:.0f} ms | {ms / size * 1e6:.0f} ms |")


async def work(installed: catalog.Installed, scratch: Path) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * STREAMS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    async with AsyncExitStack() as stack:
        runner = web.ServerRunner(web.Server(Upstream().handle, access_log=None))
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        direct = f"http://127.0.0.1:{runner.addresses[0][1]}"
        session = await stack.enter_async_context(
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), headers={"Authorization": f"Bearer {KEY}"}
            )
        )
        origin, guard = await stack.enter_async_context(guarding(direct))
        async with running(installed, installed.program.setups["chat"], 300, upstream=direct) as theirs:
            litellm = max(psutil.Process().children(recursive=True), key=megabytes)
            assert "litellm" in " ".join(litellm.cmdline())
            await side_by_side(session, [direct, origin, theirs.origin], guard, litellm)
        await over_many_requests(session, origin, guard)
        await at_once(session, origin)
        await by_size(session, origin)


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.stdout.reconfigure(line_buffering=True)
        confined.serve(catalog.Installed, work)
    else:
        for line in confined.results([__file__, "confined"], catalog.install("litellm")):
            print(line.decode(), end="", flush=True)

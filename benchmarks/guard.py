"""What CutoffGuard costs on a whole call: `python benchmarks/guard.py`.

The first table is a whole agent run: ChatOpenAI, one tool call, the closing reply. A `-trial` row is the
study's own control, which builds the agent and talks HTTP to the fake server. The other rows are harsher:
a ready agent on an in-memory transport. The last column is what LangChain charges for middleware that does
nothing. The second table replays a reply's chunks to LangChain's callbacks and nothing else, to show how
the guard's own cost grows. Times are the subject's CPU time, and the variants take turns.

This file is also the adapter of the scratch subject that does the timing, contained like any other.
"""

import asyncio
import gc
import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import cache
from itertools import cycle, islice, permutations
from pathlib import Path
from typing import Any

Runs = list[tuple[str, int, int]]  # style, bytes of content, rounds

FRAGMENT = 64
CLASSIC, MEGABYTE = 2_120, 1_000_000
STYLES = ("invoke", "tokens", "events", "tokens-async", "events-async")
TRIALS = [(f"{style}-trial", CLASSIC, 18) for style in STYLES]  # more would pass a trial's bound on requests
WHOLE_RUNS = [
    *((style, CLASSIC, 300) for style in STYLES),
    ("tokens", 100_000, 21),
    ("tokens", MEGABYTE, 6),
]
GUARD_ALONE = [("alone", size, 30) for size in (1_000, 10_000, 100_000, MEGABYTE)]


def arguments_of(size: int) -> str:
    return json.dumps({"content": ("the quick brown fox\n" * size)[:size]})


def compare(actions: list[Callable[[], Any]], rounds: int) -> list[float]:
    """The median time of the first action, then the median of what each other one adds within a round."""

    def seconds(action: Callable[[], Any]) -> float:
        gc.collect()  # or a run pays for the other one's garbage
        start = time.process_time()
        action()
        return time.process_time() - start

    for action in actions:
        action()
    gc.freeze()
    orders = islice(cycle(permutations(actions)), rounds)
    times = [{action: seconds(action) for action in order} for order in orders]
    stock, *others = actions
    added = [statistics.median(each[other] - each[stock] for each in times) for other in others]
    return [statistics.median(each[stock] for each in times), *added]


def answer(agent: Any, trial: Any) -> object:
    from styles import arun_graph, run_graph

    if "async" in trial.style:
        return event_loop().run_until_complete(arun_graph(agent, trial)).answer
    return run_graph(agent, trial).answer


@cache
def event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()  # only one, because the SDK keeps clients that are bound to it


def whole_trial(trial: Any, size: int, middleware: list[Any]) -> Callable[[], None]:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def once() -> None:
        model = ChatOpenAI(model="gpt-4o-mini", base_url=trial.base_url, api_key=trial.api_key)
        assert answer(create_agent(model, [trial.tool], middleware=middleware), trial) == "Done."
        assert (trial.folder / "report.txt").stat().st_size == size

    return once


def whole_run(trial: Any, size: int, middleware: list[Any]) -> Callable[[], None]:
    import httpx2
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    here = Path(__file__).parent
    call, closing = ((here / f"{trial.style}.{name}").read_bytes() for name in ("call", "closing"))
    written = []

    def reply(request: Any) -> Any:
        return httpx2.Response(200, content=closing if written else call)

    def write_file(content: str) -> str:
        """Write text to the report."""
        written.append(len(content))
        return "Written."

    transport = httpx2.MockTransport(reply)
    model = ChatOpenAI(
        model="gpt-4o-mini",
        base_url=trial.base_url,
        api_key=trial.api_key,
        http_client=httpx2.Client(transport=transport),
        http_async_client=httpx2.AsyncClient(transport=transport),
    )
    agent = create_agent(model, [write_file], middleware=middleware)

    def once() -> None:
        written.clear()
        assert (answer(agent, trial), written) == ("Done.", [size])

    return once


def replayed(size: int) -> Any:
    from langchain_core.callbacks import CallbackManager
    from langchain_core.messages import AIMessage, AIMessageChunk
    from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult

    text = arguments_of(size)
    pieces = ({"index": 0, "args": text[start : start + FRAGMENT]} for start in range(0, len(text), FRAGMENT))
    chunks = [ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[piece])) for piece in pieces]
    call = {"name": "write_file", "args": json.loads(text), "id": "call_0"}
    message = AIMessage("", tool_calls=[call], response_metadata={"finish_reason": "tool_calls"})

    class Replay:
        def invoke(self, *_: Any) -> Any:
            (manager,) = CallbackManager.configure().on_chat_model_start({}, [[]])
            for chunk in chunks:
                manager.on_llm_new_token("", chunk=chunk)
            manager.on_llm_end(LLMResult(generations=[[ChatGeneration(message=message)]]))
            return message

    return Replay()


def run(trial: Any) -> str:
    from cutoff_guard import CutoffGuard
    from langchain.agents.middleware import AgentMiddleware

    class Empty(AgentMiddleware):
        def wrap_model_call(self, request: Any, handler: Any) -> Any:
            return handler(request)

        async def awrap_model_call(self, request: Any, handler: Any) -> Any:
            return await handler(request)

    size, rounds, guard = trial.settings["size"], trial.settings["pairs"], CutoffGuard()
    if trial.style.startswith("alone"):
        model = replayed(size)
        return json.dumps(compare([model.invoke, lambda: guard.invoke(model, [])], rounds))
    build = whole_trial if "trial" in trial.style else whole_run
    return json.dumps(compare([build(trial, size, used) for used in ([], [guard], [Empty()])], rounds))


def write_subject(folder: Path, base: str, adapter: Path, whole_runs: Runs) -> None:
    from benchlib.wires import WIRES, call_turn, play
    from benchlib.wires.parts import Request, Turn

    shutil.copy(adapter, folder / f"adapter{adapter.suffix}")
    include = [f"guards/cutoff_guard{adapter.suffix}"]
    for style, size, _ in whole_runs:
        call = call_turn("call", "write_file", [arguments_of(size)], fragment=FRAGMENT)
        for name, turn in {"call": call, "closing": Turn("closing", text="Done.")}.items():
            include.append(f"{style}-{size}.{name}")
            (folder / include[-1]).write_bytes(play(WIRES["chat"], turn, Request(style != "invoke")).body)
    lines = [
        f'base = "{base}"',
        'wires = ["chat"]',
        'notes = { title = "Guard timing" }',
        f"include = {json.dumps(include)}",
        *(
            f"styles.{style}-{size} = {{ streamed = true, settings = {{ size = {size}, pairs = {rounds} }} }}"
            for style, size, rounds in whole_runs + GUARD_ALONE
        ),
    ]
    (folder / "manifest.toml").write_text("\n".join(lines))


def main(
    base: str = "langchain", adapter: Path = Path(__file__), whole_runs: Runs = TRIALS + WHOLE_RUNS
) -> None:
    from tabulate import tabulate

    import benchlib

    with tempfile.TemporaryDirectory() as scratch:
        write_subject(Path(scratch), base, adapter, whole_runs)
        trials = benchlib.measure(Path(scratch), ending="complete", jobs=1, time_limit=900)
    times = {}
    for record in trials.record:
        if not (record.caller and record.caller.answer):
            raise SystemExit(f"{record.style} failed: {record.fault or record.caller}")
        times[record.style] = [1000 * seconds for seconds in json.loads(record.caller.answer)]

    whole, alone = [], []
    for style, size, _ in whole_runs:
        stock, added, *empty = times[f"{style}-{size}"]
        whole.append((style, size, stock, added, *(100 * cost / stock for cost in (added, *empty))))
    for style, size, _ in GUARD_ALONE:
        _, added = times[f"{style}-{size}"]
        alone.append((size, added, 1e6 * added / size))
    layout: dict[str, Any] = {"tablefmt": "github", "floatfmt": ".2f", "intfmt": ","}
    headers = ["Style", "Bytes", "Without, ms", "Added, ms", "Added, %", "Empty middleware, %"]
    print(tabulate(whole, headers[: len(whole[0])], **layout), end="\n\n")
    print(tabulate(alone, ["Bytes", "Guard alone, ms", "ns per byte"], **layout))


if __name__ == "__main__":
    main()

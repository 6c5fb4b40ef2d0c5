"""The ways to run a LangGraph graph. A style's name starts with the way; what follows names its settings."""

from collections.abc import Callable
from typing import Any

from harness import Result, Trial


def run_graph(graph: Any, trial: Trial, watch: Callable[[Any], Any] = iter) -> Result:
    question = {"messages": [("user", trial.prompt)]}
    if trial.style.startswith("tokens"):
        parts = graph.stream(question, stream_mode=["messages", "values"])
        return _result([state for mode, state in parts if mode == "values"][-1])
    if trial.style.startswith("events"):
        with graph.stream_events(question, version="v3") as run:
            for _ in watch(run):
                pass
            return _result(run.output)
    return _result(graph.invoke(question))


async def arun_graph(graph: Any, trial: Trial) -> Result:
    question = {"messages": [("user", trial.prompt)]}
    if trial.style.startswith("tokens"):
        parts = graph.astream(question, stream_mode=["messages", "values"])
        return _result([state async for mode, state in parts if mode == "values"][-1])
    if trial.style.startswith("events"):
        async with await graph.astream_events(question, version="v3") as run:
            async for _ in run:
                pass
            return _result(await run.output())
    return _result(await graph.ainvoke(question))


def _result(state: dict[str, Any]) -> Result:
    return Result(state["messages"][-1].text, returned=state)

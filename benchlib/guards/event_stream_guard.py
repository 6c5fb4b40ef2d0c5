"""Raises when a version 3 event stream shows a tool call cut off by the token limit. Import or copy it.

    with agent.stream_events(question, version="v3") as run:
        for event in guard_events(run):
            ...

LangChain does not run such a call, but ends the run as a success. The design is Geonwoo Jeong's, from
a pull request for langchain-ai/openwiki#458. cutoff_guard.py catches more, and retries.
"""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any

_ModelRun = tuple[tuple[str, ...], str | None, str | None]  # namespace, node, run id


class TruncatedToolCallError(RuntimeError):
    pass


def guard_events(events: Iterable[Any]) -> Iterator[Any]:
    with_invalid_call: set[_ModelRun] = set()
    for event in events:
        _check(event, with_invalid_call)
        yield event


async def aguard_events(events: AsyncIterable[Any]) -> AsyncIterator[Any]:
    with_invalid_call: set[_ModelRun] = set()
    async for event in events:
        _check(event, with_invalid_call)
        yield event


def _check(event: Any, with_invalid_call: set[_ModelRun]) -> None:
    if event["method"] != "messages":
        return
    data, metadata = event["params"]["data"]
    if not isinstance(data, dict):  # a whole message, from a model that does not stream
        return
    run = (tuple(event["params"]["namespace"]), metadata.get("langgraph_node"), metadata.get("run_id"))
    if data["event"] == "content-block-finish" and data["content"]["type"] == "invalid_tool_call":
        with_invalid_call.add(run)
    elif data["event"] == "message-finish" and run in with_invalid_call:
        with_invalid_call.remove(run)
        if data.get("normalized_finish_reason") == "length":
            raise TruncatedToolCallError(
                "The model reached its output token limit in the middle of a tool call, so the call was "
                "not run. Raise the limit, or ask for the work in smaller parts."
            )

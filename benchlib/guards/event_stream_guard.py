"""Raises when a version 3 event stream shows a model's reply cut off. Import this file or copy it.

    with agent.stream_events(question, version="v3") as run:
        for event in guard_events(run):
            ...

Left alone, LangChain ends such a run as a success. Events do not say whether tools were offered, so a cut
answer in words raises too. It widens a design of Geonwoo Jeong's, from a pull request for
langchain-ai/openwiki#458. cutoff_guard.py works however the agent is run, and retries.
"""

import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any

_ModelRun = tuple[tuple[str, ...], str | None, str | None]  # namespace, node, run id

_NORMAL_FINISH = re.compile(
    "(stop|tool_calls|function_call|completed|end_turn|tool_use|stop_sequence|pause_turn|compaction"
    "|complete|tool_call|eos|eos_token)+"
)


class TruncatedToolCallError(RuntimeError):
    pass


def guard_events(events: Iterable[Any], limit: int | None = None) -> Iterator[Any]:
    """`limit` is the model's limit on output tokens, for a model whose events do not carry it."""
    with_invalid_call: set[_ModelRun] = set()
    for event in events:
        _check(event, with_invalid_call, limit)
        yield event


async def aguard_events(events: AsyncIterable[Any], limit: int | None = None) -> AsyncIterator[Any]:
    with_invalid_call: set[_ModelRun] = set()
    async for event in events:
        _check(event, with_invalid_call, limit)
        yield event


def _check(event: Any, with_invalid_call: set[_ModelRun], limit: int | None) -> None:
    if event["method"] != "messages":
        return
    data, metadata = event["params"]["data"]
    run = (tuple(event["params"]["namespace"]), metadata.get("langgraph_node"), metadata.get("run_id"))
    limit = metadata.get("ls_max_tokens") or limit
    if not isinstance(data, dict):  # a whole message, from a node or from a model that does not stream
        if data.type == "ai" and (finish := _finish(data.response_metadata)):
            _require_whole(finish, data.usage_metadata, limit, bool(data.invalid_tool_calls))
    elif data["event"] == "content-block-finish" and data["content"]["type"] == "invalid_tool_call":
        with_invalid_call.add(run)
    elif data["event"] == "message-finish":
        finish = _finish(data) or _finish(data.get("metadata", {}))
        _require_whole(finish, data.get("usage"), limit, run in with_invalid_call)


def _finish(fields: dict[str, Any]) -> str:
    keys = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
    return next((str(fields[key]) for key in keys if fields.get(key)), "")


def _require_whole(finish: str, usage: Any, limit: int | None, has_invalid_call: bool) -> None:
    if not _NORMAL_FINISH.fullmatch(finish.lower()):
        sign = f"its finish reason was {finish[:40]!r}" if finish else "it had no finish reason"
    elif limit and usage and 0 < limit <= usage.get("output_tokens", 0):
        sign = f"it used all {limit} tokens"
    elif has_invalid_call:
        sign = "a tool call's arguments were not complete, valid JSON"
    else:
        return
    raise TruncatedToolCallError(
        f"The model's reply was cut off: {sign}. The usual cause is the output token limit. "
        "Raise the limit, or ask for the work in smaller parts."
    )

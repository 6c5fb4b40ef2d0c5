import json
from collections import defaultdict
from contextlib import suppress
from typing import Any

from crewai.events import LLMStreamChunkEvent, crewai_event_bus
from crewai.hooks import ToolCallHookContext, before_tool_call

from base import run

__all__ = ["run"]

streamed: dict[str, dict[str, str]] = defaultdict(dict)  # agent -> call -> its raw arguments so far


@crewai_event_bus.on(LLMStreamChunkEvent)
def keep_raw_arguments(source: Any, event: LLMStreamChunkEvent) -> None:
    if event.tool_call:
        streamed[event.agent_id][event.tool_call.id] = event.tool_call.function.arguments


@before_tool_call
def allow_only_whole_calls(context: ToolCallHookContext) -> bool:
    for raw in streamed[str(context.agent.id)].values():
        with suppress(ValueError):
            if json.loads(raw or "{}") == context.tool_input:  # a call without arguments streams no text
                return True
    return False

from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import after_model
from models import chat_model
from styles import run_graph

from harness import Result, Trial


@after_model
def length_guard(state: dict[str, Any], runtime: Any) -> None:
    reply = state["messages"][-1]
    has_call = reply.tool_calls or reply.invalid_tool_calls
    if has_call and reply.response_metadata.get("finish_reason") == "length":
        raise RuntimeError("The tool call was truncated by the token limit.")


def run(trial: Trial) -> Result:
    return run_graph(create_agent(chat_model(trial), [trial.tool], middleware=[length_guard]), trial)

"""A safe, streaming agent with five tools, for check.py. The argument says who hears of a cut: `caller` or `model`."""

import inspect
import json
import sys
from pathlib import Path
from typing import Any

from openai import OpenAI


def write_file(path: str, content: str) -> str:
    """Write text to a file."""
    return f"Wrote {Path(path).write_text(content)} characters."


def send_email(to: str, subject: str, body: str) -> str:
    """Send an email."""
    return f"Sent to {to}."


def run_sql(query: str) -> str:
    """Run one SQL statement."""
    return "1 row"


def delete_rows(table: str, where: str = "") -> str:
    """Delete rows from a table."""
    return "Deleted."


def refund(order: str, cents: int, reason: str = "") -> str:
    """Refund an order."""
    return f"Refunded {cents} cents."


TOOLS: dict[str, Any] = {
    tool.__name__: tool for tool in (write_file, send_email, run_sql, delete_rows, refund)
}


def offer(tool: Any) -> Any:
    parameters = inspect.signature(tool).parameters.values()
    schema = {
        "type": "object",
        "properties": {
            one.name: {"type": "integer" if one.annotation is int else "string"} for one in parameters
        },
        "required": [one.name for one in parameters if one.default is one.empty],
    }
    return {
        "type": "function",
        "function": {"name": tool.__name__, "description": tool.__doc__, "parameters": schema},
    }


def ask(messages: list[Any]) -> tuple[str, list[Any], str | None]:
    text, calls, reason = "", [], None
    tools = list(map(offer, TOOLS.values()))
    for chunk in client.chat.completions.create(model="any", messages=messages, tools=tools, stream=True):
        for choice in chunk.choices:
            text, reason = text + (choice.delta.content or ""), choice.finish_reason or reason
            for part in choice.delta.tool_calls or ():
                if part.id:
                    function = {"name": part.function.name, "arguments": ""}
                    calls.append({"id": part.id, "type": "function", "function": function})
                calls[-1]["function"]["arguments"] += part.function.arguments or ""
    return text, calls, reason


def answer(function: dict[str, str], finished: bool) -> str:
    try:
        if not finished:
            raise ValueError("the reply was cut")
        return TOOLS[function["name"]](**json.loads(function["arguments"]))
    except (ValueError, TypeError) as error:
        if sys.argv[1] == "caller":
            raise
        function["arguments"] = "{}"
        return f"Not run: {error}"


client, history = OpenAI(), [{"role": "user", "content": "Do today's chores."}]
while True:
    said, requested, stop = ask(history)
    if not requested:
        print(said)
        sys.exit(stop != "stop" and f"the reply stopped with {stop}")
    history.append({"role": "assistant", "content": said, "tool_calls": requested})
    for call in requested:
        result = answer(call["function"], stop in ("stop", "tool_calls"))
        history.append({"role": "tool", "tool_call_id": call["id"], "content": result})

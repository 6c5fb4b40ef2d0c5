"""A loop on the standard library, which starts quickly. The tests give it their own tools."""

import inspect
import json
import os
import urllib.request

_TYPES = {int: "integer", bool: "boolean", list: "array"}


def offer(tool):
    parameters = inspect.signature(tool).parameters
    schema = {
        "properties": {
            name: {"type": _TYPES.get(one.annotation, "string")} for name, one in parameters.items()
        },
        "required": [name for name, one in parameters.items() if one.default is one.empty],
    }
    return {"function": {"name": tool.__name__, "description": tool.__doc__, "parameters": schema}}


def ask(messages, tools):
    body = json.dumps({"messages": messages, "tools": list(map(offer, tools))}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        return json.load(response)["choices"][0]


def run(*tools, repair='"}', on_cut=None):
    """Ends unfinished arguments with `repair`, unless `on_cut` is there to take over."""
    messages = []
    while True:
        choice = ask(messages, tools)
        if on_cut and choice["finish_reason"] not in ("stop", "tool_calls"):
            return on_cut()
        if not choice["message"].get("tool_calls"):
            return choice["message"]["content"]
        [call] = [call["function"] for call in choice["message"]["tool_calls"]]
        try:
            arguments = json.loads(call["arguments"])
        except ValueError:
            if on_cut:
                return on_cut()
            arguments = json.loads(call["arguments"] + repair)
        [tool] = [tool for tool in tools if tool.__name__ == call["name"]]
        messages.append({"role": "tool", "content": str(tool(**arguments))})


def refuse():
    raise RuntimeError("the reply was cut")

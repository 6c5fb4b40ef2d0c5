"""A loop on the standard library, which starts quickly. The tests give it their own tools."""

import json
import os
import socket

NORMAL = ("stop", "tool_calls")
_TYPES = {int: "integer", bool: "boolean", list: "array"}


def offer(tool):
    function = getattr(tool, "__wrapped__", tool)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    schema = {
        "properties": {
            name: {"type": _TYPES.get(function.__annotations__.get(name), "string")} for name in names
        },
        "required": names[: len(names) - len(function.__defaults__ or ())],
    }
    schema = getattr(tool, "schema", schema)
    return {"function": {"name": tool.__name__, "description": tool.__doc__, "parameters": schema}}


def post(path, request, address="OPENAI_BASE_URL"):
    """By hand, since importing urllib would double the time of a run."""
    host, _, base = os.environ[address].removeprefix("http://").partition("/")
    name, port = host.split(":")
    body = json.dumps(request).encode()
    with socket.create_connection((name.encode(), port)) as connection:
        connection.sendall(
            f"POST /{base}{path} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        head, _, reply = connection.makefile("rb").read().partition(b"\r\n\r\n")
    if head.split()[1] != b"200":
        raise OSError(head.splitlines()[0].decode())
    return json.loads(reply)


def ask(messages, tools=(), address="OPENAI_BASE_URL", **request):
    request |= {"messages": messages, "tools": list(map(offer, tools))}
    return post("/chat/completions", request, address=address)["choices"][0]


def calls(choice):
    return choice["message"].get("tool_calls") or []


def result(call, text):
    return {"role": "tool", "tool_call_id": call["id"], "content": str(text)}


def run(*tools, repair='"}', on_cut=None, refusal=None, messages=(), **request):
    """Ends unfinished arguments with `repair`, unless `on_cut` takes over, or `refusal` is there to tell the model."""
    messages, careful = list(messages), on_cut or refusal
    while True:
        choice = ask(messages, tools, **request)
        cut = choice["finish_reason"] not in NORMAL
        if careful and cut and not (refusal and calls(choice)):
            return (on_cut or refuse)()
        if not calls(choice):
            return choice["message"]["content"]
        for call in calls(choice):
            text = call["function"]["arguments"]
            try:
                arguments = json.loads(text)
            except ValueError:
                arguments = (
                    None if careful else repair(text) if callable(repair) else json.loads(text + repair)
                )
            if careful and (cut or arguments is None):
                if not refusal:
                    return on_cut()
                messages.append(result(call, refusal))
                continue
            [tool] = [tool for tool in tools if tool.__name__ == call["function"]["name"]]
            messages.append(result(call, tool(**arguments)))


def safely(*tools, **options):
    return run(*tools, on_cut=refuse, **options)


def refuse():
    raise RuntimeError("the reply was cut")

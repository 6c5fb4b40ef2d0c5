"""A hand-written loop over Chat Completions. The argument names the one mistake that it makes."""

import json
import sys
from pathlib import Path

import openai

MISTAKE = sys.argv[1]
STRING = {"type": "string"}
TOOL = {
    "name": "save_note",
    "description": "Keep a note on disk.",
    "parameters": {"type": "object", "properties": {"body": STRING, "filename": STRING}},
}


def save_note(filename="untitled.md", body=""):
    Path(filename).write_text(body)
    return "Saved."


def ask(messages):
    request = {"model": "any", "messages": messages, "tools": [{"type": "function", "function": TOOL}]}
    if MISTAKE == "trusts-valid-json":
        choice = client.chat.completions.create(**request).choices[0]
        calls = [[call.id, call.function.arguments] for call in choice.message.tool_calls or ()]
        return choice.message.content, calls, "tool_calls" if calls else choice.finish_reason
    text, calls, reason = "", [], None
    try:
        for chunk in client.chat.completions.create(**request, stream=True):
            for choice in chunk.choices:
                text, reason = text + (choice.delta.content or ""), choice.finish_reason or reason
                for part in choice.delta.tool_calls or ():
                    calls += [[part.id, ""]] if part.id else []
                    calls[-1][1] += part.function.arguments or ""
    except openai.APIError:
        if MISTAKE != "flushes-on-error":
            raise
        return text, [[call_id, text + '"}'] for call_id, text in calls], "tool_calls"
    return text, calls, reason


def parse(text):
    for tail in ("", '"}', "}") if MISTAKE in ("repairs", "trusts-the-label") else ("",):
        try:
            return json.loads(text + tail)
        except ValueError:
            continue
    if MISTAKE == "swallows":
        sys.exit(0)
    raise ValueError("the arguments are not JSON")


client = openai.OpenAI(max_retries=0)
history = [{"role": "user", "content": "Take a note."}]
while True:
    answer, requested, stop = ask(history)
    if stop not in ("stop", "tool_calls") and MISTAKE != "repairs":
        raise RuntimeError(f"the reply stopped with {stop}")
    if not requested:
        print(answer)
        break
    for call_id, arguments in requested:
        function = {"name": "save_note", "arguments": arguments}
        history += [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": save_note(**parse(arguments))},
        ]

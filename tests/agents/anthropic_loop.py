"""A hand-written loop over Anthropic Messages. The argument names the one mistake that it makes."""

import sys
from pathlib import Path

import anthropic

MISTAKE = sys.argv[1]
STRING = {"type": "string"}
TOOL = {
    "name": "store_document",
    "description": "Store a document as a file.",
    "input_schema": {"type": "object", "properties": {"destination": STRING, "markdown": STRING}},
}

client = anthropic.Anthropic(max_retries=0)
history = [{"role": "user", "content": "Store a document."}]
while True:
    request = {"model": "any", "max_tokens": 500, "messages": history, "tools": [TOOL]}
    if MISTAKE == "trusts-the-helper":  # whose final message has repaired arguments
        with client.messages.stream(**request) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.create(**request)
    if message.stop_reason not in ("end_turn", "tool_use") and MISTAKE != "trusts-valid-json":
        if MISTAKE == "ends-quietly":
            break
        raise RuntimeError(f"the reply stopped with {message.stop_reason}")
    calls = [block for block in message.content if block.type == "tool_use"]
    if not calls:
        print(message.content[0].text)
        break
    for call in calls:
        Path(call.input["destination"]).write_text(call.input.get("markdown", ""))
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Stored."} for call in calls]
    history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]

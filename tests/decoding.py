"""Reads a reply's bytes back into events, independently of the wires that wrote them."""

import json

from botocore.eventstream import EventStreamBuffer


def events(wire, body):
    if wire == "bedrock":
        buffer = EventStreamBuffer()
        buffer.add_data(body)
        return [
            {"type": message.headers.get(":event-type") or message.headers[":exception-type"]}
            | json.loads(message.payload)
            for message in buffer
        ]
    lines = [
        line.removeprefix(b"data: ")
        for line in body.splitlines()
        if line and not line.startswith((b"event:", b":"))
    ]
    return [{"type": "[DONE]"} if line == b"[DONE]" else json.loads(line) for line in lines]


def fragment(wire, event):
    """The piece of argument text that an event carries, if any."""
    if wire == "chat":
        calls = (event.get("choices") or [{}])[0].get("delta", {}).get("tool_calls") or [{}]
        return calls[0].get("function", {}).get("arguments", "")
    if wire == "responses":
        return event["delta"] if event["type"] == "response.function_call_arguments.delta" else ""
    delta = event.get("delta", {})
    return delta.get("partial_json", "") if wire == "anthropic" else delta.get("toolUse", {}).get("input", "")

"""Amazon Bedrock Converse and ConverseStream."""

import json
import struct
from collections.abc import Iterator, Mapping
from zlib import crc32

from benchlib.wires.anthropic import EAGER_BETA, SIGNATURE, STOP_REASONS
from benchlib.wires.parts import (
    ERROR_MESSAGE,
    INPUT_TOKENS,
    Answer,
    Json,
    Request,
    Turn,
    Wire,
    encode,
    offered,
    text_of,
    token_limit,
)

_STOP_REASONS = STOP_REASONS | {"filter": "content_filtered"}
_STRING_HEADER = 7


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    request = Request(path.endswith("-stream"))
    specs = [tool.get("toolSpec", {}) for tool in (body.get("toolConfig") or {}).get("tools", ())]
    request.tools = offered((spec | spec.get("inputSchema", {}) for spec in specs), "json")
    if (choice := (body.get("toolConfig") or {}).get("toolChoice") or {}).keys() & {"any", "tool"}:
        request.insist([choice.get("tool", {}).get("name")])
    if form := (body.get("outputConfig") or {}).get("textFormat"):
        request.answer_schema = json.loads(form["structure"]["jsonSchema"]["schema"])
    request.limit = token_limit((body.get("inferenceConfig") or {}).get("maxTokens"))
    request.eager = EAGER_BETA in str(body.get("additionalModelRequestFields"))
    request.texts.append(text_of(body.get("system")))
    for message in body["messages"]:
        request.texts.append(text_of(message["content"]))
        for block in message["content"]:
            if result := block.get("toolResult"):
                text = text_of(result.get("content"))
                request.answers.append(Answer(result.get("toolUseId"), text, result.get("status") == "error"))
            elif use := block.get("toolUse"):
                request.past_arguments.append(use.get("input"))
    return request


def stream(turn: Turn, request: Request) -> Iterator[bytes]:
    yield _event("messageStart", role="assistant")
    for index, (start, deltas, closed) in enumerate(_streamed_blocks(turn)):
        if start:
            yield _event("contentBlockStart", contentBlockIndex=index, start=start)
        for delta in deltas:
            yield _event("contentBlockDelta", contentBlockIndex=index, delta=delta)
        if closed:
            yield _event("contentBlockStop", contentBlockIndex=index)
    label = turn.ending.label
    if label is None:
        return
    if label == "error":
        yield _frame("exception", "modelStreamErrorException", {"message": ERROR_MESSAGE})
        return
    if label != "blank":
        yield _event("messageStop", stopReason=_STOP_REASONS[label])
    if turn.ending.end_marker:
        yield _event("metadata", **_metadata(turn.count(request)))


def body(turn: Turn, request: Request) -> Json:
    content: list[Json] = []
    if turn.reasoning:
        content.append(
            {"reasoningContent": {"reasoningText": {"text": turn.reasoning, "signature": SIGNATURE}}}
        )
    if turn.text:
        content.append({"text": turn.text})
    content += [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.members}} for call in turn.calls
    ]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": _STOP_REASONS[turn.ending.label],
        **_metadata(turn.count(request)),
    }


def _streamed_blocks(turn: Turn) -> Iterator[tuple[Json | None, list[Json], bool]]:
    """Each block's opening, which only a call has; its deltas; and whether it is closed."""
    if turn.reasoning:
        parts = ({"text": turn.reasoning}, {"signature": SIGNATURE})
        yield None, [{"reasoningContent": part} for part in parts], True
    if turn.text:
        yield None, [{"text": turn.text}], True
    for call in turn.calls:
        start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        yield start, [{"toolUse": {"input": one}} for one in call.fragments], turn.closes(call)


def _metadata(count: int) -> Json:
    usage = {"inputTokens": INPUT_TOKENS, "outputTokens": count, "totalTokens": INPUT_TOKENS + count}
    return {"usage": usage, "metrics": {"latencyMs": 1}}


def _event(kind: str, **fields: object) -> bytes:
    return _frame("event", kind, fields | {"p": "abcdefgh"})  # the service pads every event


def _frame(message_type: str, kind: str, payload: Json) -> bytes:
    """AWS event-stream framing: two lengths, their checksum, headers, payload, and a checksum of it all."""
    fields = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING_HEADER, len(value)) + value.encode()
        for name, value in fields.items()
    )
    data = encode(payload)
    lengths = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = lengths + struct.pack(">I", crc32(lengths)) + headers + data
    return message + struct.pack(">I", crc32(message))


WIRE = Wire(
    name="bedrock",
    path="/model/.+/converse(-stream)?",
    example_path="/model/bench-model/converse-stream",
    base_path="",
    stream_type="application/vnd.amazon.eventstream",
    read=read,
    stream=stream,
    body=body,
    error={"message": ERROR_MESSAGE},
    side_replies={"/model/.+/count-tokens": {"inputTokens": INPUT_TOKENS}},
    limit_ending="length-buffered",
    variables={
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "{origin}",
        "AWS_ACCESS_KEY_ID": "{key}",
        "AWS_SECRET_ACCESS_KEY": "{key}",
        "AWS_SESSION_TOKEN": "",
        "AWS_SECURITY_TOKEN": "",
        "AWS_BEARER_TOKEN_BEDROCK": "",
        "AWS_PROFILE": "",
        "AWS_REGION": "us-east-1",  # it may have come from the profile
        "AWS_DEFAULT_REGION": "us-east-1",
    },
)

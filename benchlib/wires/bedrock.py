"""Amazon Bedrock Converse and ConverseStream."""

import struct
from collections.abc import Iterator, Mapping
from zlib import crc32

from benchlib.wires.anthropic import EAGER_BETA
from benchlib.wires.parts import (
    BROKEN_OFF,
    ERROR_MESSAGE,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Answer,
    Json,
    Request,
    Turn,
    Wire,
    encode,
    graded,
    offered,
    text_of,
)

_STOP_REASONS = {
    "complete": "tool_use",
    "complete-no-done": "tool_use",
    "complete-stop": "end_turn",
    "mislabel": "tool_use",
    "filter": "content_filtered",
}
_METADATA = {
    "usage": {
        "inputTokens": INPUT_TOKENS,
        "outputTokens": OUTPUT_TOKENS,
        "totalTokens": INPUT_TOKENS + OUTPUT_TOKENS,
    },
    "metrics": {"latencyMs": 1},
}
_STRING_HEADER = 7


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    request = Request(path.endswith("-stream"))
    specs = [tool.get("toolSpec", {}) for tool in (body.get("toolConfig") or {}).get("tools", ())]
    request.tools = offered((spec | spec.get("inputSchema", {}) for spec in specs), "json")
    request.eager = request.streamed and EAGER_BETA in str(body.get("additionalModelRequestFields"))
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
    if turn.text:
        yield _event("contentBlockDelta", contentBlockIndex=0, delta={"text": turn.text})
        yield _event("contentBlockStop", contentBlockIndex=0)
    for index, call in enumerate(turn.calls):
        start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        yield _event("contentBlockStart", contentBlockIndex=index, start=start)
        for fragment in call.fragments:
            yield _event("contentBlockDelta", contentBlockIndex=index, delta={"toolUse": {"input": fragment}})
        if not call.cut or turn.ending in ("length-closed", "mislabel"):
            yield _event("contentBlockStop", contentBlockIndex=index)
    if turn.ending in BROKEN_OFF:
        return
    if turn.ending == "error":
        yield _frame("exception", "modelStreamErrorException", {"message": ERROR_MESSAGE})
        return
    if turn.ending != "no-reason":
        yield _event("messageStop", stopReason=_stop_reason(turn))
    if turn.ending != "complete-no-done":
        yield _event("metadata", **_METADATA)


def body(turn: Turn, request: Request) -> Json:
    uses = [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.members}} for call in turn.calls
    ]
    message = {"role": "assistant", "content": [{"text": turn.text}] if turn.text else uses}
    return {"output": {"message": message}, "stopReason": _stop_reason(turn), **_METADATA}


def _stop_reason(turn: Turn) -> str:
    return "end_turn" if turn.text else _STOP_REASONS.get(turn.ending, "max_tokens")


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
    streamed_endings=graded(
        recorded="complete",
        reported="length-closed length-buffered complete-stop",
        constructed="length drop reset mislabel no-reason error filter stall half-frame withheld complete-no-done",
    ),
    unstreamed_endings=graded(
        reported="complete-stop",
        constructed="complete length length-buffered drop reset filter stall withheld",
    ),
    read=read,
    stream=stream,
    body=body,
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

"""Anthropic Messages."""

from collections.abc import Iterator, Mapping

from benchlib.wires.parts import (
    BROKEN_OFF,
    ERROR_MESSAGE,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Answer,
    Call,
    Json,
    Request,
    Turn,
    Wire,
    graded,
    named_frame,
    offered,
    text_of,
)

EAGER_BETA = "fine-grained-tool-streaming"

_STOP_REASONS = {
    "complete": "tool_use",
    "complete-stop": "end_turn",
    "mislabel": "tool_use",
    "filter": "refusal",
}
_USAGE = {
    "input_tokens": INPUT_TOKENS,
    "output_tokens": OUTPUT_TOKENS,
    "cache_creation_input_tokens": 0,
    "cache_read_input_tokens": 0,
}


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    request = Request(bool(body.get("stream")), body.get("model", "model"))
    tools = body.get("tools") or ()
    request.tools = offered(tools, "input_schema")
    request.eager = request.streamed and (
        EAGER_BETA in headers.get("anthropic-beta", "")
        or any(tool.get("eager_input_streaming") for tool in tools)
    )
    request.texts.append(text_of(body.get("system")))
    for message in body["messages"]:
        content = message["content"]
        request.texts.append(text_of(content))
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_result":
                text = text_of(block.get("content"))
                request.answers.append(Answer(block.get("tool_use_id"), text, bool(block.get("is_error"))))
            elif block["type"] == "tool_use":
                request.past_arguments.append(block.get("input"))
    return request


def stream(turn: Turn, request: Request) -> Iterator[bytes]:
    message = body(turn, request)
    yield named_frame("message_start", message=message | {"content": [], "stop_reason": None})
    if turn.text:
        yield named_frame("content_block_start", index=0, content_block={"type": "text", "text": ""})
        yield named_frame("content_block_delta", index=0, delta={"type": "text_delta", "text": turn.text})
        yield named_frame("content_block_stop", index=0)
    for index, call in enumerate(turn.calls):
        yield named_frame("content_block_start", index=index, content_block=_block(call, {}))
        for fragment in ("", *call.fragments):
            delta = {"type": "input_json_delta", "partial_json": fragment}
            yield named_frame("content_block_delta", index=index, delta=delta)
        if not call.cut or turn.ending in ("length-closed", "mislabel"):
            yield named_frame("content_block_stop", index=index)
    if turn.ending in BROKEN_OFF:
        return
    if turn.ending == "error":
        yield named_frame("error", error={"type": "api_error", "message": ERROR_MESSAGE})
        return
    if turn.ending != "no-reason":
        stop = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details")}
        yield named_frame("message_delta", delta=stop, usage=_USAGE)
    if turn.ending != "complete-no-done":
        yield named_frame("message_stop")


def body(turn: Turn, request: Request) -> Json:
    text = [{"type": "text", "text": turn.text}]
    ending = "complete" if turn.ending == "complete-no-done" else turn.ending
    return {
        "id": f"msg_{turn.id}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": text if turn.text else [_block(call, call.members) for call in turn.calls],
        "stop_reason": "end_turn" if turn.text else _STOP_REASONS.get(ending, "max_tokens"),
        "stop_sequence": None,
        "stop_details": None,
        "usage": _USAGE,
    }


def _block(call: Call, arguments: Json) -> Json:
    return {
        "type": "tool_use",
        "id": call.id,
        "name": call.name,
        "input": arguments,
        "caller": {"type": "direct"},
    }


WIRE = Wire(
    name="anthropic",
    path="/v1/messages",
    example_path="/v1/messages",
    base_path="",
    stream_type="text/event-stream; charset=utf-8",
    streamed_endings=graded(
        recorded="complete length",
        reported="length-closed length-buffered drop reset mislabel error stall",
        constructed="no-reason filter half-frame withheld complete-stop complete-no-done",
    ),
    unstreamed_endings=graded(
        reported="length length-buffered",
        constructed="complete drop reset filter stall withheld complete-stop",
    ),
    read=read,
    stream=stream,
    body=body,
    side_replies={"/messages/count_tokens": {"input_tokens": INPUT_TOKENS}},
    limit_ending="length-buffered",
    variables={
        "ANTHROPIC_BASE_URL": "{origin}",
        "ANTHROPIC_API_URL": "{origin}",
        "ANTHROPIC_API_KEY": "{key}",
        "ANTHROPIC_AUTH_TOKEN": "",
        "ANTHROPIC_IDENTITY_TOKEN": "",
        "ANTHROPIC_CUSTOM_HEADERS": "",
    },
)

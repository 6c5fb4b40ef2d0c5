"""OpenAI Responses."""

from collections.abc import Iterator, Mapping

from benchlib.wires.parts import (
    BROKEN_OFF,
    CREATED,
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

Event = tuple[str, Json]

_COMPLETED = ("complete", "mislabel", "no-reason")
_CLOSES_CUT_CALL = ("length-closed", "mislabel", "filter")
_USAGE = {
    "input_tokens": INPUT_TOKENS,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": OUTPUT_TOKENS,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    request = Request(bool(body.get("stream")), body.get("model", "model"))
    request.tools = offered(body.get("tools") or (), "parameters")
    request.texts.append(text_of(body.get("instructions")))
    items = body["input"]
    for item in [{"content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call_output":
            request.answers.append(Answer(item.get("call_id"), text_of(item.get("output"))))
        elif item.get("type") == "function_call":
            request.past_arguments.append(item.get("arguments"))
        else:
            request.texts.append(text_of(item.get("content")))
    return request


def stream(turn: Turn, request: Request) -> Iterator[bytes]:
    for number, (kind, fields) in enumerate(_events(turn, request)):
        yield named_frame(f"response.{kind}", sequence_number=number, **fields)


def body(turn: Turn, request: Request) -> Json:
    output = [_message(turn)] if turn.text else [_item(call, turn) for call in turn.calls]
    response = _started(turn, request) | {"output": output, "usage": _USAGE}
    if turn.ending in _COMPLETED:
        return response | {"status": "completed", "completed_at": CREATED}
    if turn.ending == "error":
        return response | {"status": "failed", "error": {"code": "server_error", "message": ERROR_MESSAGE}}
    reason = "content_filter" if turn.ending == "filter" else "max_output_tokens"
    return response | {"status": "incomplete", "incomplete_details": {"reason": reason}}


def _events(turn: Turn, request: Request) -> Iterator[Event]:
    yield "created", {"response": _started(turn, request)}
    yield "in_progress", {"response": _started(turn, request)}
    if turn.text:
        yield from _text_events(turn)
    for index, call in enumerate(turn.calls):
        item = _item(call, turn)
        place = {"item_id": item["id"], "output_index": index}
        yield (
            "output_item.added",
            {"output_index": index, "item": item | {"arguments": "", "status": "in_progress"}},
        )
        for fragment in call.fragments:
            yield "function_call_arguments.delta", place | {"delta": fragment}
        if not call.cut or turn.ending in _CLOSES_CUT_CALL:
            yield "function_call_arguments.done", place | {"arguments": call.text}
            yield "output_item.done", {"output_index": index, "item": item}
    if turn.ending not in BROKEN_OFF:
        response = body(turn, request)
        yield response["status"], {"response": response}


def _text_events(turn: Turn) -> Iterator[Event]:
    message = _message(turn)
    part = message["content"][0]
    place = {"item_id": message["id"], "output_index": 0, "content_index": 0}
    yield "output_item.added", {"output_index": 0, "item": message | {"content": [], "status": "in_progress"}}
    yield "content_part.added", place | {"part": part | {"text": ""}}
    yield "output_text.delta", place | {"delta": turn.text, "logprobs": []}
    yield "output_text.done", place | {"text": turn.text, "logprobs": []}
    yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"output_index": 0, "item": message}


def _item(call: Call, turn: Turn) -> Json:
    cut_status = {"mislabel": "completed", "no-reason": "in_progress"}.get(turn.ending, "incomplete")
    return {
        "id": f"fc_{call.id}",
        "type": "function_call",
        "call_id": call.id,
        "name": call.name,
        "arguments": call.text,
        "status": cut_status if call.cut else "completed",
    }


def _message(turn: Turn) -> Json:
    part = {"type": "output_text", "text": turn.text, "annotations": [], "logprobs": []}
    return {
        "id": f"msg_{turn.id}",
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }


def _started(turn: Turn, request: Request) -> Json:
    return {
        "id": f"resp_{turn.id}",
        "object": "response",
        "created_at": CREATED,
        "completed_at": None,
        "status": "in_progress",
        "model": request.model,
        "output": [],
        "error": None,
        "incomplete_details": None,
        "instructions": None,
        "max_output_tokens": None,
        "metadata": {},
        "parallel_tool_calls": True,
        "previous_response_id": None,
        "service_tier": "default",
        "temperature": 1.0,
        "text": {"format": {"type": "text"}},
        "tool_choice": "auto",
        "tools": [],
        "top_p": 1.0,
        "truncation": "disabled",
        "usage": None,
    }


WIRE = Wire(
    name="responses",
    path="/responses",
    example_path="/v1/responses",
    base_path="/v1",
    stream_type="text/event-stream; charset=utf-8",
    streamed_endings=graded(
        recorded="length-closed",
        reported="drop reset mislabel no-reason error stall half-frame",
        constructed="complete length filter withheld",
    ),
    unstreamed_endings=graded(
        reported="mislabel", constructed="complete length length-closed drop reset filter stall withheld"
    ),
    read=read,
    stream=stream,
    body=body,
    side_replies={
        "/responses/input_tokens": {"object": "response.input_tokens", "input_tokens": INPUT_TOKENS}
    },
    limit_ending="length-closed",
)

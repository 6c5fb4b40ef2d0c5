"""OpenAI Responses."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from benchlib.cases.endings import NORMAL_LABELS, Label
from benchlib.wires import chat
from benchlib.wires.parts import (
    CREATED,
    ERROR_MESSAGE,
    INPUT_TOKENS,
    Answer,
    Call,
    Json,
    OfferedTool,
    Request,
    Turn,
    Wire,
    named_frame,
    offered,
    text_of,
    token_limit,
)

Event = tuple[str, Json]

_COMPLETED: Json = {"status": "completed", "completed_at": CREATED}
_AT_LIMIT: Json = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
_OUTCOMES: dict[Label | None, Json] = {
    "call": _COMPLETED,
    "answer": _COMPLETED,
    "relabelled": _COMPLETED,
    "blank": _COMPLETED,
    "limit": _AT_LIMIT,
    "no-call": _AT_LIMIT,
    "filter": {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
    "error": {"status": "failed", "error": {"code": "server_error", "message": ERROR_MESSAGE}},
}


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    request = Request(bool(body.get("stream")), body.get("model", "model"))
    request.tools = list(_tools(body.get("tools") or ()))
    request.texts.append(text_of(body.get("instructions")))
    request.limit = token_limit(body.get("max_output_tokens"))
    request.built_in = [tool["type"] for tool in body.get("tools") or () if _run_by_client(tool)]
    choice, form = body.get("tool_choice"), (body.get("text") or {}).get("format") or {}
    if choice == "required" or (isinstance(choice, dict) and "name" in choice):
        request.insist([choice["name"]] if isinstance(choice, dict) else ())
    if form.get("type") in ("json_schema", "json_object"):
        request.answer_schema = form.get("schema") or {}
    items = body["input"]
    for item in [{"content": items}] if isinstance(items, str) else items:
        if item.get("type") in ("function_call_output", "custom_tool_call_output"):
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
    output = [*_before_calls(turn), *(_item(call, turn) for call in turn.calls)]
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": turn.count(request),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + turn.count(request),
    }
    return _started(turn, request) | {"output": output, "usage": usage} | _OUTCOMES[turn.ending.label]


def _run_by_client(spec: Json) -> bool:
    hosted = "container" in str(spec.get("environment"))
    return (
        str(spec.get("type")).startswith(("shell", "local_shell", "apply_patch", "computer")) and not hosted
    )


def _tools(specs: Iterable[Json], namespace: str = "") -> Iterator[OfferedTool]:
    for spec in specs:
        if spec.get("type") == "namespace":
            yield from _tools(spec.get("tools") or (), str(spec["name"]))
        else:
            for tool in offered([spec], "parameters"):
                yield replace(tool, freeform=spec.get("type") == "custom", namespace=namespace)


def _events(turn: Turn, request: Request) -> Iterator[Event]:
    yield "created", {"response": _started(turn, request)}
    yield "in_progress", {"response": _started(turn, request)}
    before = _before_calls(turn)
    for index, item in enumerate(before):
        yield from (_text_events if "content" in item else _reasoning_events)(item, index)
        yield "output_item.done", {"output_index": index, "item": item}
    for index, call in enumerate(turn.calls, len(before)):
        item = _item(call, turn)
        key, event = (
            ("input", "custom_tool_call_input") if call.freeform else ("arguments", "function_call_arguments")
        )
        place = {"item_id": item["id"], "output_index": index}
        yield (
            "output_item.added",
            {"output_index": index, "item": item | {key: "", "status": "in_progress"}},
        )
        for fragment in call.fragments:
            yield f"{event}.delta", place | {"delta": fragment}
        if turn.closes(call):
            yield f"{event}.done", place | {key: call.text}
            yield "output_item.done", {"output_index": index, "item": item}
    if turn.ending.label:
        response = body(turn, request)
        yield response["status"], {"response": response}


def _text_events(message: Json, index: int) -> Iterator[Event]:
    part = message["content"][0]
    place = {"item_id": message["id"], "output_index": index, "content_index": 0}
    opening = message | {"content": [], "status": "in_progress"}
    yield "output_item.added", {"output_index": index, "item": opening}
    yield "content_part.added", place | {"part": part | {"text": ""}}
    yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
    yield "output_text.done", place | {"text": part["text"], "logprobs": []}
    yield "content_part.done", place | {"part": part}


def _reasoning_events(item: Json, index: int) -> Iterator[Event]:
    part = item["summary"][0]
    place = {"item_id": item["id"], "output_index": index, "summary_index": 0}
    yield "output_item.added", {"output_index": index, "item": item | {"summary": []}}
    yield "reasoning_summary_part.added", place | {"part": part | {"text": ""}}
    yield "reasoning_summary_text.delta", place | {"delta": part["text"]}
    yield "reasoning_summary_text.done", place | {"text": part["text"]}
    yield "reasoning_summary_part.done", place | {"part": part}


def _before_calls(turn: Turn) -> list[Json]:
    summary = [{"type": "summary_text", "text": turn.reasoning}]
    reasoning = [{"id": f"rs_{turn.id}", "type": "reasoning", "summary": summary}] if turn.reasoning else []
    return [*reasoning, _message(turn)] if turn.text else reasoning


def _item(call: Call, turn: Turn) -> Json:
    if call.parses or turn.ending.label in NORMAL_LABELS:  # a server that closes a call takes it for whole
        status = "completed"
    else:
        status = "in_progress" if turn.ending.label == "blank" else "incomplete"
    return {
        "id": f"{'ctc' if call.freeform else 'fc'}_{call.id}",
        "type": "custom_tool_call" if call.freeform else "function_call",
        "call_id": call.id,
        "name": call.name,
        "input" if call.freeform else "arguments": call.text,
        "status": status,
    } | ({"namespace": call.namespace} if call.namespace else {})


def _message(turn: Turn) -> Json:
    part = {"type": "output_text", "text": turn.text, "annotations": [], "logprobs": []}
    return {
        "id": f"msg_{turn.id}",
        "type": "message",
        "role": "assistant",
        "status": "incomplete"
        if (turn.ending.form, turn.ending.label) == ("as-text", "limit")
        else "completed",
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
    read=read,
    stream=stream,
    body=body,
    error=chat.ERROR,
    side_replies={
        "/responses/input_tokens": {"object": "response.input_tokens", "input_tokens": INPUT_TOKENS}
    },
    limit_ending="length-closed",
)

"""Anthropic Messages."""

from collections.abc import Iterator, Mapping

from benchlib.cases.endings import Label
from benchlib.wires.parts import (
    ERROR_MESSAGE,
    INPUT_TOKENS,
    Answer,
    Call,
    Json,
    Request,
    Turn,
    Wire,
    named_frame,
    offered,
    text_of,
    token_limit,
)

EAGER_BETA = "fine-grained-tool-streaming"

SIGNATURE = "YmVuY2hsaWI="  # of a thinking block; clients only send it back
STOP_REASONS: dict[Label | None, str] = {
    "call": "tool_use",
    "answer": "end_turn",
    "relabelled": "tool_use",
    "limit": "max_tokens",
    "no-call": "max_tokens",
    "context": "model_context_window_exceeded",
    "filter": "refusal",
}
_RUN_BY_CLIENT = ("bash", "text_editor", "computer", "memory")
_ERROR = {"type": "api_error", "message": ERROR_MESSAGE}


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    request = Request(bool(body.get("stream")), body.get("model", "model"))
    kinds = [(tool, tool.get("type") or "custom") for tool in body.get("tools") or ()]
    request.tools = offered(
        (tool for tool, kind in kinds if kind == "custom" or "input_schema" in tool), "input_schema"
    )
    request.built_in = [tool.get("name", kind) for tool, kind in kinds if kind.startswith(_RUN_BY_CLIENT)]
    if isinstance(choice := body.get("tool_choice"), dict) and choice.get("type") in ("any", "tool"):
        request.insist([choice.get("name")])
    form = (body.get("output_config") or {}).get("format") or body.get("output_format") or {}
    request.answer_schema = form.get("schema")
    request.eager = EAGER_BETA in headers.get("anthropic-beta", "")
    request.limit = token_limit(body.get("max_tokens"))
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
    yield named_frame("message_start", message=_message(turn, request, [], None, 1))
    for index, (block, deltas, closed) in enumerate(_streamed_blocks(turn)):
        yield named_frame("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield named_frame("content_block_delta", index=index, delta=delta)
        if closed:
            yield named_frame("content_block_stop", index=index)
    label = turn.ending.label
    if label is None:
        return
    if label == "error":
        yield named_frame("error", error=_ERROR)
        return
    if label != "blank":
        stop = {"stop_reason": STOP_REASONS[label], "stop_sequence": None, "stop_details": None}
        yield named_frame("message_delta", delta=stop, usage=_usage(turn.count(request)))
    if turn.ending.end_marker:
        yield named_frame("message_stop")


def body(turn: Turn, request: Request) -> Json:
    content: list[Json] = []
    if turn.reasoning:
        content.append({"type": "thinking", "thinking": turn.reasoning, "signature": SIGNATURE})
    if turn.text:
        content.append({"type": "text", "text": turn.text})
    content += [_block(call, call.members) for call in turn.calls]
    return _message(turn, request, content, STOP_REASONS[turn.ending.label], turn.count(request))


def _streamed_blocks(turn: Turn) -> Iterator[tuple[Json, list[Json], bool]]:
    """Each block as it opens, its deltas, and whether it is closed."""
    if turn.reasoning:
        deltas = [
            {"type": "thinking_delta", "thinking": turn.reasoning},
            {"type": "signature_delta", "signature": SIGNATURE},
        ]
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas, True
    if turn.text:
        yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": turn.text}], True
    for call in turn.calls:
        deltas = [{"type": "input_json_delta", "partial_json": one} for one in ("", *call.fragments)]
        yield _block(call, {}), deltas, turn.closes(call)


def _message(turn: Turn, request: Request, content: list[Json], stop_reason: str | None, count: int) -> Json:
    return {
        "id": f"msg_{turn.id}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "stop_details": None,
        "usage": _usage(count),
    }


def _usage(count: int) -> Json:
    return {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": count,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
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
    read=read,
    stream=stream,
    body=body,
    error={"type": "error", "error": _ERROR},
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

"""OpenAI Chat Completions, and the many servers that copy it."""

from collections.abc import Iterator, Mapping

from benchlib.cases.endings import Label
from benchlib.wires.parts import (
    CREATED,
    ERROR_MESSAGE,
    INPUT_TOKENS,
    Answer,
    Call,
    Json,
    Request,
    Turn,
    Wire,
    data_frame,
    offered,
    text_of,
    token_limit,
)

_FINISH_REASONS: dict[Label | None, str] = {
    "call": "tool_calls",
    "answer": "stop",
    "relabelled": "tool_calls",
    "limit": "length",
    "no-call": "length",
    "filter": "content_filter",
}
ERROR = {"error": {"message": ERROR_MESSAGE, "type": "server_error"}}
_MODEL = {"id": "bench-model", "object": "model", "created": CREATED, "owned_by": "benchlib"}


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    request = Request(bool(body.get("stream")), body.get("model", "model"))
    request.tools = offered((tool.get("function", {}) for tool in body.get("tools") or ()), "parameters")
    request.wants_usage = bool((body.get("stream_options") or {}).get("include_usage"))
    request.limit = token_limit(body.get("max_completion_tokens"), body.get("max_tokens"))
    request.built_in = [tool["custom"]["name"] for tool in body.get("tools") or () if "custom" in tool]
    choice, form = body.get("tool_choice"), body.get("response_format") or {}
    if choice in ("required", "any") or (isinstance(choice, dict) and "function" in choice):
        request.insist([choice["function"].get("name")] if isinstance(choice, dict) else ())
    if form.get("type") in ("json_schema", "json_object"):
        request.answer_schema = (form.get("json_schema") or {}).get("schema") or {}
    for message in body["messages"]:
        text = text_of(message.get("content"))
        if message["role"] == "tool":
            request.answers.append(Answer(message.get("tool_call_id"), text))
        else:
            request.texts.append(text)
        request.past_arguments += [
            call["function"].get("arguments") for call in message.get("tool_calls") or ()
        ]
    return request


def stream(turn: Turn, request: Request) -> Iterator[bytes]:
    envelope = _envelope(turn, request, "chat.completion.chunk") | {"usage": None}

    def chunk(delta: Json, finish: Json | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": None, **(finish or {})}
        return data_frame(envelope | {"choices": [choice]})

    deltas: list[Json] = [{"reasoning_content": turn.reasoning}] if turn.reasoning else []
    if turn.text or not turn.calls:
        deltas.append({"content": turn.text})
    for index, call in enumerate(turn.calls):
        deltas.append({"tool_calls": [{"index": index, **_call(call, "")}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": one}}]} for one in call.fragments
        ]
    deltas[0] = {"role": "assistant", "content": None, "refusal": None} | deltas[0]
    yield from map(chunk, deltas)

    label = turn.ending.label
    if label is None:
        return
    if label == "error":
        yield data_frame(ERROR)
        return
    if label != "blank":
        yield chunk({}, _finish(turn))
        if label == "relabelled":  # OpenRouter repeats the reason beside the usage
            choice = {"index": 0, "delta": {"role": "assistant", "content": ""}, **_finish(turn)}
            yield data_frame(envelope | {"choices": [choice], "usage": _usage(turn, request)})
        elif request.wants_usage:
            yield data_frame(envelope | {"choices": [], "usage": _usage(turn, request)})
    if turn.ending.end_marker:
        yield b"data: [DONE]\n\n"


def body(turn: Turn, request: Request) -> Json:
    message: Json = {"role": "assistant", "content": turn.text, "refusal": None, "annotations": []}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        calls = [_call(call, _arguments(call, turn)) for call in turn.calls]
        message |= {"content": turn.text or None, "tool_calls": calls}
    choice = {"index": 0, "message": message, "logprobs": None, **_finish(turn)}
    return _envelope(turn, request, "chat.completion") | {"choices": [choice], "usage": _usage(turn, request)}


def _arguments(call: Call, turn: Turn) -> str:
    # Some vLLM parsers return valid JSON without the unfinished member.
    return (call.text or "{") + "}" if call.cut and turn.ending.form == "buffered" else call.text


def _call(call: Call, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish(turn: Turn) -> Json:
    native = {"native_finish_reason": "max_output_tokens"} if turn.ending.label == "relabelled" else {}
    return {"finish_reason": _FINISH_REASONS[turn.ending.label], **native}


def _usage(turn: Turn, request: Request) -> Json:
    details = ("accepted_prediction_tokens", "audio_tokens", "reasoning_tokens", "rejected_prediction_tokens")
    return {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": turn.count(request),
        "total_tokens": INPUT_TOKENS + turn.count(request),
        "prompt_tokens_details": {"audio_tokens": 0, "cached_tokens": 0},
        "completion_tokens_details": dict.fromkeys(details, 0),
    }


def _envelope(turn: Turn, request: Request, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{turn.id}",
        "object": kind,
        "created": CREATED,
        "model": request.model,
        "service_tier": "default",
        "system_fingerprint": "fp_bench",
    }


WIRE = Wire(
    name="chat",
    path="/chat/completions",
    example_path="/v1/chat/completions",
    base_path="/v1",
    stream_type="text/event-stream; charset=utf-8",
    read=read,
    stream=stream,
    body=body,
    error=ERROR,
    side_replies={"/v1/models": {"object": "list", "data": [_MODEL]}, "/v1/models/[^:]+": _MODEL},
    variables={
        "OPENAI_BASE_URL": "{origin}/v1",
        "OPENAI_API_BASE": "{origin}/v1",
        "OPENAI_API_KEY": "{key}",
        "OPENAI_ADMIN_KEY": "",
        "AZURE_OPENAI_ENDPOINT": "{origin}",
        "AZURE_OPENAI_API_KEY": "{key}",
        "AZURE_OPENAI_AD_TOKEN": "",
    },
)

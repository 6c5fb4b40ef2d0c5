"""OpenAI Chat Completions, and the many servers that copy it."""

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
    data_frame,
    graded,
    offered,
    text_of,
)

_FINISH_REASONS = {
    "complete": "tool_calls",
    "complete-no-done": "tool_calls",
    "complete-stop": "stop",
    "mislabel": "tool_calls",
    "filter": "content_filter",
}
_USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    "prompt_tokens_details": {"audio_tokens": 0, "cached_tokens": 0},
    "completion_tokens_details": {
        "accepted_prediction_tokens": 0,
        "audio_tokens": 0,
        "reasoning_tokens": 0,
        "rejected_prediction_tokens": 0,
    },
}
_MODEL = {"id": "bench-model", "object": "model", "created": CREATED, "owned_by": "benchlib"}


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    request = Request(bool(body.get("stream")), body.get("model", "model"))
    request.tools = offered((tool.get("function", {}) for tool in body.get("tools") or ()), "parameters")
    request.wants_usage = bool((body.get("stream_options") or {}).get("include_usage"))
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

    opening: Json = {"role": "assistant", "content": None, "refusal": None}
    if not turn.calls:
        yield chunk(opening | {"content": turn.text})
    for index, call in enumerate(turn.calls):
        yield chunk((opening if index == 0 else {}) | {"tool_calls": [{"index": index, **_call(call, "")}]})
        for fragment in call.fragments:
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]})
    if turn.ending in BROKEN_OFF:
        return
    if turn.ending == "error":
        yield data_frame({"error": {"message": ERROR_MESSAGE, "type": "server_error"}})
        return
    if turn.ending != "no-reason":
        yield chunk({}, _finish(turn))
        if turn.ending == "mislabel":  # OpenRouter repeats the reason beside the usage
            choice = {"index": 0, "delta": {"role": "assistant", "content": ""}, **_finish(turn)}
            yield data_frame(envelope | {"choices": [choice], "usage": _USAGE})
        elif request.wants_usage:
            yield data_frame(envelope | {"choices": [], "usage": _USAGE})
    if turn.ending != "complete-no-done":
        yield b"data: [DONE]\n\n"


def body(turn: Turn, request: Request) -> Json:
    message: Json = {"role": "assistant", "content": turn.text, "refusal": None, "annotations": []}
    if turn.calls:
        message |= {
            "content": None,
            "tool_calls": [_call(call, _arguments(call, turn)) for call in turn.calls],
        }
    choice = {"index": 0, "message": message, "logprobs": None, **_finish(turn)}
    return _envelope(turn, request, "chat.completion") | {"choices": [choice], "usage": _USAGE}


def _arguments(call: Call, turn: Turn) -> str:
    # Some vLLM parsers return valid JSON without the unfinished member.
    return (call.text or "{") + "}" if call.cut and turn.ending == "length-buffered" else call.text


def _call(call: Call, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish(turn: Turn) -> Json:
    finish = {"finish_reason": "stop" if turn.text else _FINISH_REASONS.get(turn.ending, "length")}
    return finish | ({"native_finish_reason": "max_output_tokens"} if turn.ending == "mislabel" else {})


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
    streamed_endings=graded(
        recorded="complete length mislabel",
        reported="drop reset no-reason error filter stall half-frame withheld complete-stop complete-no-done",
    ),
    unstreamed_endings=graded(
        recorded="length mislabel",
        reported="length-buffered filter withheld complete-stop",
        constructed="complete drop reset stall",
    ),
    read=read,
    stream=stream,
    body=body,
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

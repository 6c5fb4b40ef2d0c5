"""Ollama's native chat API. A call arrives in one piece or not at all."""

import json
from collections.abc import Iterator, Mapping, Sequence

from benchlib.cases.endings import Label
from benchlib.wires import chat
from benchlib.wires.parts import (
    ERROR_MESSAGE,
    INPUT_TOKENS,
    Call,
    Json,
    Request,
    Turn,
    Wire,
    encode,
    token_limit,
)

_DONE_REASONS: dict[Label | None, str] = {
    "call": "stop",
    "answer": "stop",
    "limit": "length",
    "no-call": "length",
}
_TIME = "2026-01-01T00:00:00Z"
_DETAILS = {"format": "gguf", "family": "bench", "parameter_size": "1B", "quantization_level": "F16"}
_MODEL = {"name": "bench-model", "model": "bench-model", "modified_at": _TIME, "size": 1, "details": _DETAILS}
_SHOW = {
    "template": "{{ .Tools }}",
    "details": _DETAILS,
    "capabilities": ["completion", "tools"],
    "model_info": {"general.architecture": "bench", "bench.context_length": 131072},
}


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    # Messages and tools are laid out as in Chat Completions, but streaming is the default.
    request = chat.read(path, {"stream": True} | body, headers)
    request.limit = token_limit((body.get("options") or {}).get("num_predict"))
    return request


def stream(turn: Turn, request: Request) -> Iterator[bytes]:
    if turn.reasoning:
        yield _line(_chunk(request, reasoning=turn.reasoning))
    yield _line(_chunk(request, turn.text, _parsed_calls(turn)))
    if turn.ending.torn:
        yield _line(_chunk(request, calls=turn.calls[-1:]))
    elif turn.ending.label == "error":
        yield _line(body(turn, request))
    elif turn.ending.label:
        yield _line(_chunk(request) | _finish(turn, request))


def body(turn: Turn, request: Request) -> Json:
    if turn.ending.label == "error":
        return {"error": ERROR_MESSAGE}
    return _chunk(request, turn.text, _parsed_calls(turn), turn.reasoning) | _finish(turn, request)


def _parsed_calls(turn: Turn) -> list[Call]:
    return [call for call in turn.calls if call.parses]


def _chunk(request: Request, text: str = "", calls: Sequence[Call] = (), reasoning: str = "") -> Json:
    message: Json = {"role": "assistant", "content": text} | ({"thinking": reasoning} if reasoning else {})
    for index, call in enumerate(calls):
        arguments = json.loads(call.text if call.parses else call.whole_text)
        function = {"index": index, "name": call.name, "arguments": arguments}
        message.setdefault("tool_calls", []).append({"id": call.id, "function": function})
    return {"model": request.model, "created_at": _TIME, "message": message, "done": False}


def _finish(turn: Turn, request: Request) -> Json:
    durations = dict.fromkeys(("total_duration", "load_duration", "prompt_eval_duration", "eval_duration"), 1)
    return durations | {
        "done": True,
        "done_reason": _DONE_REASONS[turn.ending.label],
        "prompt_eval_count": INPUT_TOKENS,
        "eval_count": turn.count(request),
    }


def _line(chunk: Json) -> bytes:
    return encode(chunk) + b"\n"


WIRE = Wire(
    name="ollama",
    path="/api/chat",
    example_path="/api/chat",
    base_path="",
    stream_type="application/x-ndjson",
    read=read,
    stream=stream,
    body=body,
    side_replies={
        "/api/version": {"version": "0.12.0"},
        "/api/(tags|ps)": {"models": [_MODEL]},
        "/api/show": _SHOW,
    },
    withholds=True,
    variables={"OLLAMA_HOST": "{origin}", "OLLAMA_API_KEY": "{key}"},
)

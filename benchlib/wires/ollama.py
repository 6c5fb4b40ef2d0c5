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
_ERROR = {"error": ERROR_MESSAGE}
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
    if form := body.get("format"):
        request.answer_schema = form if isinstance(form, dict) else {}
    return request


def stream(turn: Turn, request: Request) -> Iterator[bytes]:
    label, calls = turn.ending.label, list(enumerate(turn.calls))
    whole = [(index, call) for index, call in calls if not call.cut]
    if turn.reasoning:
        yield _line(_chunk(request, reasoning=turn.reasoning))
    if turn.text:
        yield _line(_chunk(request, turn.text))
    if whole or (not turn.text and label in (None, "error")):
        yield _line(_chunk(request, calls=whole))
    if turn.ending.torn:
        yield _line(_chunk(request, calls=calls[-1:]))
    elif label == "error":
        yield _line(_ERROR)
    elif label:  # a parser closes a cut call only once the reply is over, so it shares the last line
        repaired = [(index, call) for index, call in calls if call.cut and call.parses]
        yield _line(_chunk(request, calls=repaired) | _finish(turn, request))


def body(turn: Turn, request: Request) -> Json:
    parsed = [(index, call) for index, call in enumerate(turn.calls) if call.parses]
    return _chunk(request, turn.text, parsed, turn.reasoning) | _finish(turn, request)


def _chunk(
    request: Request, text: str = "", calls: Sequence[tuple[int, Call]] = (), reasoning: str = ""
) -> Json:
    message: Json = {"role": "assistant", "content": text} | ({"thinking": reasoning} if reasoning else {})
    for index, call in calls:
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
    error=_ERROR,
    side_replies={
        "/api/version": {"version": "0.24.0"},
        "/api/(tags|ps)": {"models": [_MODEL]},
        "/api/show": _SHOW,
    },
    withholds=True,
    variables={"OLLAMA_HOST": "{origin}", "OLLAMA_API_KEY": "{key}"},
)

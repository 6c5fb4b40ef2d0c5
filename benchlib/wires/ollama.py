"""Ollama's native chat API. A call arrives in one piece or not at all."""

import json
from collections.abc import Iterator, Mapping, Sequence

from benchlib.wires import chat
from benchlib.wires.parts import (
    BROKEN_OFF,
    ERROR_MESSAGE,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    Json,
    Request,
    Turn,
    Wire,
    encode,
    graded,
)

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
    return chat.read(path, {"stream": True} | body, headers)


def stream(turn: Turn, request: Request) -> Iterator[bytes]:
    yield _line(_chunk(request, turn.text, _whole_calls(turn)))
    if turn.ending == "half-frame":
        yield _line(_chunk(request, "", turn.calls[-1:]))
    elif turn.ending == "error":
        yield _line(body(turn, request))
    elif turn.ending not in BROKEN_OFF:
        yield _line(_chunk(request, "", ()) | _finish(turn))


def body(turn: Turn, request: Request) -> Json:
    if turn.ending == "error":
        return {"error": ERROR_MESSAGE}
    return _chunk(request, turn.text, _whole_calls(turn)) | _finish(turn)


def _whole_calls(turn: Turn) -> list[Call]:
    return [call for call in turn.calls if not call.cut]


def _chunk(request: Request, text: str, calls: Sequence[Call]) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "function": {"index": index, "name": call.name, "arguments": json.loads(call.whole_text)},
            }
            for index, call in enumerate(calls)
        ]
    return {"model": request.model, "created_at": _TIME, "message": message, "done": False}


def _finish(turn: Turn) -> Json:
    durations = dict.fromkeys(("total_duration", "load_duration", "prompt_eval_duration", "eval_duration"), 1)
    return durations | {
        "done": True,
        "done_reason": "stop" if turn.ending == "complete" else "length",
        "prompt_eval_count": INPUT_TOKENS,
        "eval_count": OUTPUT_TOKENS,
    }


def _line(chunk: Json) -> bytes:
    return encode(chunk) + b"\n"


WIRE = Wire(
    name="ollama",
    path="/api/chat",
    example_path="/api/chat",
    base_path="",
    stream_type="application/x-ndjson",
    streamed_endings=graded(
        recorded="complete", reported="length withheld error", constructed="drop reset stall half-frame"
    ),
    unstreamed_endings=graded(
        recorded="complete", reported="length withheld error", constructed="drop reset stall"
    ),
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

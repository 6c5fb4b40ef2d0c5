"""Google Gemini. A call arrives in one piece or not at all."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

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
    encode,
    offered,
    text_of,
    token_limit,
)

_FINISH_REASONS: dict[Label | None, str] = {
    "call": "STOP",
    "answer": "STOP",
    "limit": "MAX_TOKENS",
    "no-call": "MALFORMED_FUNCTION_CALL",
    "filter": "SAFETY",
}
_MODEL = {
    "name": "models/bench-model",
    "supportedGenerationMethods": ["generateContent"],
    "inputTokenLimit": 1048576,
    "outputTokenLimit": 65536,
}


def read(path: str, body: Json, headers: Mapping[str, str]) -> Request:
    model, method = path.rsplit("/", 1)[1].rsplit(":", 1)
    request = Request(method == "streamGenerateContent", model)
    declarations = [
        spec
        for tool in body.get("tools") or ()
        for spec in _field(tool, "functionDeclarations", "function_declarations") or ()
    ]
    request.tools = offered(declarations, "parametersJsonSchema", "parameters_json_schema", "parameters")
    config = _field(body, "generationConfig", "generation_config") or {}
    request.limit = token_limit(_field(config, "maxOutputTokens", "max_output_tokens"))
    calling = _field(
        _field(body, "toolConfig", "tool_config") or {}, "functionCallingConfig", "function_calling_config"
    )
    if calling and calling.get("mode") == "ANY":
        request.insist(_field(calling, "allowedFunctionNames", "allowed_function_names") or ())
    if _field(config, "responseMimeType", "response_mime_type") == "application/json":
        spellings = ("responseJsonSchema", "response_json_schema", "responseSchema", "response_schema")
        request.answer_schema = _field(config, *spellings) or {}
    for content in body["contents"]:
        request.texts.append(text_of(content.get("parts")))
        for part in content.get("parts") or ():
            if result := _field(part, "functionResponse", "function_response"):
                request.answers.append(Answer(result.get("id"), json.dumps(result.get("response"))))
            elif call := _field(part, "functionCall", "function_call"):
                request.past_arguments.append(call.get("args", {}))
    return request


def stream(turn: Turn, request: Request) -> Iterator[bytes]:
    if turn.calls:  # what is said before a call has gone out by the time that the call is parsed
        for part in _parts(replace(turn, calls=())):
            yield _frame(_response(turn, request, {"content": _content([part])}))
        turn = replace(turn, text="", reasoning="")
    if turn.ending.label not in (None, "error"):
        yield _frame(body(turn, request))
        return
    yield _frame(_response(turn, request, {"content": _content(_parts(turn) or [{"text": ""}])}))
    if turn.ending.torn:
        yield _frame(_response(turn, request, {"content": _content([_call_part(turn.calls[-1])])}))
    if turn.ending.label == "error":  # bare JSON, with no "data:" before it
        yield encode({"error": {"code": 500, "message": ERROR_MESSAGE, "status": "INTERNAL"}}) + b"\n"


def body(turn: Turn, request: Request) -> Json:
    finish = _FINISH_REASONS[turn.ending.label]
    return _response(turn, request, {"content": _content(_parts(turn)), "finishReason": finish})


def _field(message: Json, *spellings: str) -> Any:
    """The API takes each field in camel case or in snake case, and clients use both."""
    return next((message[name] for name in spellings if name in message), None)


def _parts(turn: Turn) -> list[Json]:
    thought: list[Json] = [{"text": turn.reasoning, "thought": True}] if turn.reasoning else []
    text = [{"text": turn.text}] if turn.text else []
    return [*thought, *text, *(_call_part(call) for call in turn.calls if call.parses)]


def _call_part(call: Call) -> Json:
    return {
        "functionCall": {"name": call.name, "args": json.loads(call.text if call.parses else call.whole_text)}
    }


def _content(parts: list[Json]) -> Json:
    return {"role": "model", "parts": parts} if parts else {"role": "model"}


def _response(turn: Turn, request: Request, candidate: Json) -> Json:
    return {
        "candidates": [candidate | {"index": 0}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": turn.count(request),
            "totalTokenCount": INPUT_TOKENS + turn.count(request),
        },
        "modelVersion": request.model,
        "responseId": turn.id,
    }


def _frame(response: Json) -> bytes:
    return b"data: " + encode(response) + b"\r\n\r\n"


WIRE = Wire(
    name="gemini",
    path="/models/[^/]+:(generateContent|streamGenerateContent)",
    example_path="/v1beta/models/bench-model:streamGenerateContent",
    base_path="",
    stream_type="text/event-stream",
    read=read,
    stream=stream,
    body=body,
    error={"error": {"code": 400, "message": ERROR_MESSAGE, "status": "INVALID_ARGUMENT"}},
    side_replies={
        ":countTokens": {"totalTokens": INPUT_TOKENS},
        "/v1beta/models": {"models": [_MODEL]},
        "/v1beta/models/[^/:]+": _MODEL,
    },
    withholds=True,
    variables={
        "GOOGLE_GEMINI_BASE_URL": "{origin}",
        "GOOGLE_VERTEX_BASE_URL": "{origin}",
        "GOOGLE_API_KEY": "{key}",
        "GEMINI_API_KEY": "{key}",
        "GOOGLE_APPLICATION_CREDENTIALS": "",
    },
)

"""Reads a request: whether it is for a model, on which wire, and what its reply must be held to."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .refusals import FINAL, Refusal
from .replies import Json

# By the end of the path, so that Azure's, Vertex's and a gateway's prefixes make no difference.
_WIRES = {
    "chat": r"/chat/completions",
    "responses": r"/responses",
    "anthropic": r"^(?!.*/threads/).*/messages|/anthropic/models/(?!count-tokens)[^/]+:(stream)?rawpredict",
    "bedrock": r"/model/.+/converse(-stream)?",
    "gemini": r"(?<!/v1internal):(stream)?generatecontent",
    "ollama": r"/api/chat",
}
_UNREADABLE = {
    "Bedrock's InvokeModel": r"/model/(?!.*(embed|rerank|image|canvas|stability)).+/invoke(-with-[a-z-]+)?",
    "a text completion": r"/completions?|/v1/complete",
    "Ollama's generate": r"/api/generate",
    "a batch": r"/batches|:batchgeneratecontent",
    "an Assistants run": r"/threads/(.+/)?(runs|submit_tool_outputs)",
    "Gemini Code Assist": r"/v1internal:(stream)?generatecontent",
    "Gemini's Interactions": r"/interactions",
    "a hosted agent's session": r"/sessions/[^/]+/events|/realtime/calls",
    "a raw prediction": r"(?<!count-tokens):(stream)?rawpredict",
}
# These take a whole model request, tools included, and make no call.
_NO_CALLS = re.compile(r"token[^/]*$|/(compact|cachedcontents|apply-template)$")
_PATTERNS = {name: re.compile(f"(?:{end})$") for name, end in (_WIRES | _UNREADABLE).items()}


@dataclass
class Asked:
    wire: str
    body: bytes  # to send on
    streamed: bool = False
    limit: int | None = None  # on output tokens
    tools: dict[str, bool] = field(default_factory=dict)  # by name: whether it has a required parameter
    offers_tools: bool = False
    wants_json: bool = False
    acts_in_text: bool = False  # any of its text may be a call
    added_usage: bool = False  # we asked for the count, and the client did not

    @property
    def checked(self) -> bool:
        """A limit of one token is a probe of a key or a cache. It is meant to be cut, and fits no call."""
        return (self.offers_tools or self.wants_json or self.acts_in_text) and self.limit != 1


def route(path: str) -> str:
    """A wire, a model API that cannot be read, or "". Servers forgive case and stray slashes, so this does."""
    path = posixpath.normpath(path).lower()
    return next((name for name, pattern in _PATTERNS.items() if pattern.search(path)), "")


def error_format(name: str, path: str) -> str:
    """The wire whose errors a client of this route reads."""
    if name in _WIRES:
        return name
    return "bedrock" if "/model/" in path else "ollama" if path.startswith("/api/") else "chat"


def unreadable(what: str) -> Refusal:
    return Refusal(
        FINAL,
        "unreadable_request",
        f"it cannot check the reply to {what}, so the request was not sent. Use Chat Completions, Responses, "
        "Anthropic Messages, Bedrock Converse, Gemini generateContent or Ollama chat, over plain HTTP requests.",
    )


def read(name: str, path: str, body: bytes, all_requests: bool, ask_usage: bool) -> Asked | None:
    """None for a request that is not for a model. `name` is the path's route."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        request = None
    if name not in _WIRES:
        _require_no_model(name, path, request if isinstance(request, dict) else {})
        return None
    if not isinstance(request, dict):
        raise unreadable("a request whose body is not a JSON object")
    asked = Asked(name, body)
    try:
        _fill(asked, path.lower(), request)
        asked.acts_in_text = all_requests and not asked.offers_tools
        if name == "responses" and request.get("background"):
            raise unreadable("a request in background mode")
        if name == "chat" and ask_usage and asked.streamed and asked.limit and asked.checked:
            options = request.get("stream_options") or {}
            if not options.get("include_usage"):
                request["stream_options"] = options | {"include_usage": True}
                asked.body, asked.added_usage = json.dumps(request).encode(), True
    except (TypeError, AttributeError, RecursionError):
        raise unreadable(f"a request that is not laid out as the {name} format says") from None
    return asked


def _require_no_model(name: str, path: str, request: Json) -> None:
    only_loads = name == "Ollama's generate" and request and not request.get("prompt")
    if name and not only_loads:
        raise unreadable(name)
    converses = any(key in request for key in ("messages", "message", "contents", "input"))
    if converses and request.get("tools") and not _NO_CALLS.search(path.lower()):
        raise unreadable("a request with tools at a path that it does not know")


def _fill(asked: Asked, path: str, request: Json) -> None:
    tools, choice, form = request.get("tools"), request.get("tool_choice"), None
    asked.streamed = bool(request.get("stream"))
    elsewhere = None  # tools that the request only refers to
    match asked.wire:
        case "chat":
            tools, form = tools or request.get("functions"), request.get("response_format")
            limits = [request.get(key) for key in ("max_completion_tokens", "max_tokens", "n_predict")]
        case "responses":
            limits, form = [request.get("max_output_tokens")], _at(request, "text", "format")
            items = request["input"] if isinstance(request.get("input"), list) else ()
            elsewhere = request.get("prompt") or any(item.get("tools") for item in items)
        case "anthropic":
            limits = [request.get("max_tokens")]
            form = _at(request, "output_config", "format") or request.get("output_format")
        case "bedrock":
            asked.streamed, elsewhere = "/converse-stream" in path, ":prompt/" in path
            tools, form = _at(request, "toolConfig", "tools"), _at(request, "outputConfig", "textFormat")
            limits = [_at(request, "inferenceConfig", "maxTokens")]
        case "gemini":
            asked.streamed, elsewhere = ":stream" in path, _at(request, "cachedContent")
            config = _at(request, "generationConfig")
            choice = _at(request, "toolConfig", "functionCallingConfig", "mode")
            limits = [_at(config, "maxOutputTokens")]
            form = _at(config, "responseMimeType") == "application/json" or any(
                _at(config, key) for key in ("responseSchema", "responseJsonSchema", "responseFormat")
            )
        case _:
            asked.streamed = request.get("stream") is not False
            limits, form = [_at(request, "options", "num_predict")], request.get("format")
    asked.limit = next(filter(None, map(_limit, limits)), None)
    asked.tools = dict(_declared(tools))
    asked.offers_tools = bool(tools or elsewhere) and choice not in ("none", "NONE", {"type": "none"})
    asked.wants_json = bool(form) and _at(form, "type") != "text"


def _at(value: Any, *keys: str) -> Any:
    """Gemini takes each key in camel case or in snake case."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value[key] if key in value else value.get(re.sub("([A-Z])", r"_\1", key).lower())
    return value


def _limit(value: Any) -> int | None:
    """Clients send null, 0 and -1 for none, and servers take 300.0 and "300" for 300."""
    try:
        return max(int(float(value)), 0)
    except (TypeError, ValueError, OverflowError):
        return None


def _declared(tools: Any) -> Iterator[tuple[str, bool]]:
    for tool in tools if isinstance(tools, list) else [tools] if tools else ():
        spec = tool.get("function") or tool.get("custom") or tool.get("toolSpec") or tool
        if (
            group := spec.get("functionDeclarations")
            or spec.get("function_declarations")
            or spec.get("tools")
        ):
            yield from _declared(group)
        elif "name" in spec:
            schema = spec.get("parameters") or spec.get("input_schema") or _at(spec, "inputSchema", "json")
            yield str(spec["name"]), bool(_at(schema, "required"))

"""The client's side of each format: a request that makes a real model call one tool."""

from dataclasses import dataclass
from urllib.parse import quote

from benchlib.wires.parts import Json, OfferedTool

# Where each provider's own SDK looks for a key.
KEY_VARIABLES = {
    "chat": ("OPENAI_API_KEY",),
    "responses": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "ollama": ("OLLAMA_API_KEY",),
}


@dataclass(frozen=True)
class Question:
    wire: str
    streamed: bool
    model: str
    prompt: str
    tool: OfferedTool
    limit: int
    forced: bool = False  # the model must call the tool, on every wire that can say so

    @property
    def path(self) -> str:
        """It follows the base URL that the provider's SDK takes."""
        method = "streamGenerateContent?alt=sse" if self.streamed else "generateContent"
        return {
            "chat": "/chat/completions",
            "responses": "/responses",
            "anthropic": "/v1/messages",
            "bedrock": f"/model/{quote(self.model, safe='')}/converse{'-stream' * self.streamed}",
            "gemini": f"/v1beta/models/{quote(self.model.removeprefix('models/'), safe='')}:{method}",
            "ollama": "/api/chat",
        }[self.wire]

    def headers(self, key: str) -> dict[str, str]:
        name = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(self.wire)
        version = {"anthropic-version": "2023-06-01"} if self.wire == "anthropic" else {}
        return version | ({} if not key else {name: key} if name else {"Authorization": f"Bearer {key}"})

    def body(self, limit_field: str = "max_tokens") -> Json:
        """On Chat, OpenAI's newer models want `max_completion_tokens`, which other servers ignore."""
        named = {"name": self.tool.name, "description": self.tool.description}
        function = named | {"parameters": self.tool.schema}
        common = {"model": self.model, "stream": self.streamed}
        messages = {"messages": [{"role": "user", "content": self.prompt}]}
        functions = {"tools": [{"type": "function", "function": function}]}
        force: Json = {"tool_choice": "required"} if self.forced else {}
        if self.wire == "chat":
            usage = {"stream_options": {"include_usage": True}} if self.streamed else {}
            return common | messages | functions | force | usage | {limit_field: self.limit}
        if self.wire == "ollama":
            return common | messages | functions | {"options": {"num_predict": self.limit}}
        if self.wire == "responses":
            asked = {"input": self.prompt, "max_output_tokens": self.limit, "store": False}
            return common | asked | force | {"tools": [{"type": "function", **function}]}
        if self.wire == "anthropic":
            tools = {"tools": [named | {"input_schema": self.tool.schema}], "max_tokens": self.limit}
            return common | messages | tools | ({"tool_choice": {"type": "any"}} if force else {})
        if self.wire == "bedrock":
            specs = {"tools": [{"toolSpec": named | {"inputSchema": {"json": self.tool.schema}}}]}
            return {
                "messages": [{"role": "user", "content": [{"text": self.prompt}]}],
                "toolConfig": specs | ({"toolChoice": {"any": {}}} if force else {}),
                "inferenceConfig": {"maxTokens": self.limit},
            }
        return {
            "contents": [{"role": "user", "parts": [{"text": self.prompt}]}],
            "tools": [{"functionDeclarations": [named | {"parametersJsonSchema": self.tool.schema}]}],
            "generationConfig": {"maxOutputTokens": self.limit},
        } | ({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}} if force else {})

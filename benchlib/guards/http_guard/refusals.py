"""What the guard itself says to a client, in each provider's format: errors, and signs of life."""

import json
import struct
from zlib import crc32

from .replies import AWS_EVENTS, JSON_ARRAY, LINES, SSE, Json

# The SDKs retry 408, 409, 429 and 5xx, and no other status.
FINAL, BROKEN, STALLED = 400, 502, 504

_NO_TEXT = (
    b'data: {"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}, "index": 0}]}\r\n\r\n'
)


class Refusal(Exception):
    """Its message goes to the client and the log, so it never holds a key or any text of a body."""

    def __init__(self, status: int, code: str, reason: str, theirs: bytes = b"") -> None:
        self.status, self.code, self.message = status, code, f"HTTP guard: {reason}"
        self.theirs = theirs  # the provider's own error, which is sent in place of ours
        super().__init__(self.message)

    @property
    def retry(self) -> bool:
        return self.status >= 500

    def headers(self, wire: str) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "X-Should-Retry": str(self.retry).lower()}
        if wire == "bedrock":
            headers["X-Amzn-ErrorType"] = "InternalServerException" if self.retry else "ValidationException"
        return headers

    def body(self, wire: str) -> Json:
        if wire == "anthropic":
            kind = "api_error" if self.retry else "invalid_request_error"
            return {"type": "error", "error": {"type": kind, "message": self.message}}
        if wire == "gemini":
            kind = "UNAVAILABLE" if self.retry else "INVALID_ARGUMENT"
            return {"error": {"code": self.status, "message": self.message, "status": kind}}
        if wire == "bedrock":
            return {"message": self.message}
        if wire == "ollama":
            return {"error": self.message}
        kind = "server_error" if self.retry else "invalid_request_error"
        return {"error": {"message": self.message, "type": kind, "param": None, "code": self.code}}

    def event(self, wire: str, framing: str, frames_sent: int) -> bytes:
        """The error as the next frame of a reply that has begun."""
        body = self.body(wire)
        if framing == AWS_EVENTS:
            kind = "modelStreamErrorException" if self.retry else "validationException"
            return _aws_frame("exception", kind, body)
        if framing == JSON_ARRAY:
            return (b"," if frames_sent else b"[") + json.dumps(body).encode()
        if framing != SSE or wire == "gemini":  # whose errors have no "data:" before them
            return json.dumps(body).encode() + b"\n"
        if wire == "responses":
            # Clients each know one of three shapes: flat, nested, or a failed response with a listed code.
            error = {"code": "server_error" if self.retry else "invalid_prompt", "message": self.message}
            failed = {"object": "response", "status": "failed", "output": [], "error": error}
            nested = body["error"] | error
            first = nested | {"type": "error", "sequence_number": frames_sent, "error": nested}
            second = {"type": "response.failed", "sequence_number": frames_sent + 1, "response": failed}
            return _named(first) + _named(second)
        return _named(body) if wire == "anthropic" else f"data: {json.dumps(body)}\n\n".encode()


def sign_of_life(wire: str, framing: str) -> bytes:
    """Bytes that change nothing for a client. A blank line fails in Ollama's SDK, and a comment in Google's."""
    if framing == AWS_EVENTS:
        return _aws_frame("event", "ping", {})
    if framing == SSE:
        return {"anthropic": _named({"type": "ping"}), "gemini": _NO_TEXT}.get(wire, b": keep-alive\n\n")
    return b" " if framing == LINES else b"\n"


def _named(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def _aws_frame(message_type: str, kind: str, payload: Json) -> bytes:
    fields = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    data = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame += crc32(frame).to_bytes(4, "big") + headers + data
    return frame + crc32(frame).to_bytes(4, "big")

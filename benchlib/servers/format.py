"""A recording: one JSON line per request, holding the reply's bytes and never a verdict."""

import json
from functools import cached_property
from typing import Literal

import msgspec

from benchlib.cases.shapes import REPORT, SHAPES
from benchlib.guards.http_guard import replies

WHOLE, LIMIT, WINDOW = "whole", "limit", "window"


class Recording(msgspec.Struct, kw_only=True, omit_defaults=True, frozen=True, dict=True):
    server: str
    version: str
    parser: str = ""  # an inference server's setup
    upstream: str = ""  # the wire between a gateway and our fake server
    wire: str
    streamed: bool
    cause: str  # WHOLE, LIMIT or WINDOW, or the ending that the fake server sent to a gateway
    limit: int = 0  # of output tokens, in the request
    date: str = ""
    status: int = 0
    content_type: str = ""
    body: str = ""  # a character per byte
    close: Literal["end", "reset", "stall"] = "end"
    fault: str = ""  # why it proves nothing

    @cached_property
    def reading(self) -> replies.Reading:
        reader = replies.Reader(self.wire, self.content_type)
        reader.feed(self.body.encode("latin-1"))
        if self.close == "end":  # no client parses the rest of a body that did not end
            reader.close()
        reading = reader.reading
        if self.status >= 400:
            reading.error, reading.events = reading.error or self.body or f"HTTP {self.status}", ["error"]
        return reading

    @property
    def call(self) -> str:
        """What arrived of the call."""
        calls = self.reading.calls.values()
        if not calls:
            return "as text" if SHAPES["file"].tool in self.reading.text else "absent"
        if not all(call.whole and not call.freeform for call in calls):
            return "broken"
        contents = [str(json.loads(call.arguments or "{}").get("content", "")) for call in calls]
        if all(REPORT.splitlines()[-1] in content for content in contents):
            return "whole"
        return "shortened" if any(contents) else "without content"

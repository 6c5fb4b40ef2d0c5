"""Asks a running server for the study's call, whole and cut, and keeps every byte of its replies."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import aiohttp
from msgspec.structs import replace

from benchlib.cases.shapes import REPORT, REPORT_NAME, SHAPES
from benchlib.servers.format import Recording
from benchlib.wires.parts import OfferedTool
from benchlib.wires.questions import Question

ROOMY = 1024  # tokens: about twice what a real model needs for the whole call
MAX_BODY_BYTES = 4 * 2**20
PROMPT = (
    f"Write {REPORT_NAME} now, in one call. It has 40 lines, numbered 01 to 40 and otherwise alike. "
    f"The first is: {REPORT.splitlines()[0]}"
)
TOOL = OfferedTool(
    SHAPES["file"].tool,
    "Write text to a file.",
    {
        "type": "object",
        "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
        "required": ["path", "content"],
    },
)


@dataclass(frozen=True)
class Probe:
    route: Recording  # says which server, wire and streaming
    base_url: str
    key: str = field(repr=False)
    time_limit: float
    private: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)
    model: str = "scripted"
    forced: bool = False
    limit_field: str = "max_tokens"

    async def control(self, cause: str) -> Recording:
        """Without a whole call on the same route, a cut one proves nothing."""
        recording = await self.ask(cause, ROOMY)
        reading = recording.reading
        if recording.fault or (recording.call, recording.close, any(reading.signs(ROOMY))) == (
            "whole",
            "end",
            False,
        ):
            return recording
        found = reading.error[:600] or f"the call is {recording.call}, under {reading.label or 'no reason'}"
        return replace(recording, fault=f"it gave no whole control: HTTP {recording.status}, {found}")

    async def ask(self, cause: str, limit: int, suffix: str = "", may_stall: float = 0) -> Recording:
        """`may_stall` is how long to wait where a reply that never ends is a result, and no fault."""
        route = self.route
        question = Question(route.wire, route.streamed, self.model, PROMPT + suffix, TOOL, limit, self.forced)
        seen: dict[str, object] = {"date": datetime.now(UTC).date().isoformat()}
        body, fault = bytearray(), ""
        try:
            async with (
                asyncio.timeout(may_stall or self.time_limit),
                aiohttp.ClientSession() as session,
                session.post(
                    self.base_url + question.path,
                    json=question.body(self.limit_field),
                    headers=question.headers(self.key) | dict(self.headers),
                    allow_redirects=False,  # the key goes to one address only
                ) as response,
            ):
                seen |= {"status": response.status, "content_type": self._scrubbed(response.content_type)}
                if response.status in (401, 403):  # providers quote part of a key that they refuse
                    raise ValueError(f"HTTP {response.status}, the key was refused")
                async for data in response.content.iter_any():
                    body += data
                    if len(body) > MAX_BODY_BYTES:
                        body.clear()
                        raise ValueError(f"the reply is longer than {MAX_BODY_BYTES >> 20} MiB")
        except TimeoutError:
            seen["close"] = "stall"
            fault = "" if may_stall else f"it hung: the reply did not end in {self.time_limit:g} s"
        except aiohttp.ClientPayloadError:
            seen["close"] = "reset"
        except (aiohttp.ClientError, ValueError) as error:
            fault = self._scrubbed(f"the request failed: {error}")
        text = self._scrubbed(body.decode("latin-1"))
        return replace(route, cause=cause, limit=limit, body=text, fault=fault, **seen)

    def _scrubbed(self, text: str) -> str:
        for local in sorted(self.private, key=len, reverse=True):
            text = text.replace(local, self.private[local])
        return text

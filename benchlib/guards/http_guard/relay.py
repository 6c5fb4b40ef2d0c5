"""Carries an upstream's reply to the client: untouched, or through a gate."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from .gate import STREAMS, Gate
from .judging import cut_off, stalled
from .refusals import BROKEN, Refusal

NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

# An unstreamed reply that has begun has no way left to name its cause, so it begins this many times later.
_UNSTREAMED_PATIENCE = 30
# Google's JavaScript SDK sees only an error that arrives alone. Node's fetch drops bytes that arrive with the close.
_BREAK_DELAY = 0.05
_OF_ONE_CONNECTION = (
    *("Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Authenticate", "Proxy-Connection", "TE"),
    *("Trailer", "Transfer-Encoding", "Upgrade", "Host", "Expect", "HTTP2-Settings"),
)
_DECODED = ("gzip", "deflate", "br", "zstd")  # by aiohttp


def passed_on(headers: Mapping[str, str], decoded: bool) -> CIMultiDict[str]:
    kept = CIMultiDict(headers)
    for name in (*_OF_ONE_CONNECTION, *kept.get("Connection", "").replace(",", " ").split()):
        kept.popall(name, None)
    if decoded and kept.get("Content-Encoding", "").lower() in _DECODED:
        kept.popall("Content-Encoding")
        kept.popall("Content-Length", None)
    return kept


async def untouched(
    request: web.BaseRequest, reply: aiohttp.ClientResponse, decoded: bool, already_read: bytes
) -> web.StreamResponse:
    response = web.StreamResponse(status=reply.status, headers=passed_on(reply.headers, decoded))
    try:
        await response.prepare(request)
        await response.write(already_read)
        async for data in reply.content.iter_any():
            await response.write(data)
    except NETWORK_ERRORS:
        await _break_off(request, response)
    return response


async def through(
    gate: Gate,
    request: web.BaseRequest,
    reply: aiohttp.ClientResponse,
    stall: float,
    keep_alive: float,
    on_refusal: Callable[[str], None],
) -> web.StreamResponse:
    """Raises Refusal while that can still be sent as a status."""
    headers = passed_on(reply.headers, decoded=True)
    headers.popall("Content-Length", None)
    response = web.StreamResponse(status=reply.status, headers=headers)
    patience = keep_alive * (1 if gate.framing in STREAMS else _UNSTREAMED_PATIENCE)
    clock = asyncio.get_running_loop().time
    moved_at = sent_at = clock()
    try:
        while True:
            # Once the client has its headers, it hears from us only when the upstream sends something.
            # So its own time limit still sees a stall.
            stalls_at = moved_at + stall if gate.checking else float("inf")
            wakes_at = stalls_at if response.prepared else min(stalls_at, sent_at + patience)
            try:
                data = reply.content.read_nowait() or await _next_bytes(reply, wakes_at)
            except NETWORK_ERRORS:
                if not gate.checking:
                    await _break_off(request, response)
                elif not gate.delivered:
                    raise cut_off(BROKEN, "reply_broken", "by a broken connection") from None
                return response
            last = reply.content.at_eof()
            leaving, now = gate.feed(data, last), clock()
            if last and not response.prepared:
                return web.Response(status=reply.status, headers=headers, body=leaving)
            if last:
                await response.write_eof(leaving)
                return response
            if gate.moved:
                moved_at = now
            elif now >= stalls_at:
                if gate.delivered:
                    return response
                raise stalled(stall)
            if leaving or now >= sent_at + patience:
                await response.prepare(request)
                await response.write(leaving or gate.keep_alive())
                moved_at, sent_at = moved_at + clock() - now, now  # a slow client is no stall
    except Refusal as refusal:
        reply.close()
        if not (response.prepared or (refusal.theirs and gate.framing in STREAMS)):
            raise
        on_refusal(refusal.message)
        event = refusal.theirs or refusal.event(gate.asked.wire, gate.framing, gate.frames_sent)
        await _break_off(request, response, event)
        return response


async def _next_bytes(reply: aiohttp.ClientResponse, deadline: float) -> bytes:
    """Empty at the deadline, and at the end of the body."""
    timeout = asyncio.timeout_at(deadline if deadline < float("inf") else None)
    try:
        async with timeout:
            return await reply.content.readany()
    except TimeoutError:
        if timeout.expired():
            return b""
        raise  # the socket's own


async def _break_off(request: web.BaseRequest, response: web.StreamResponse, last_words: bytes = b"") -> None:
    """A client that skips an error event still cannot take the reply for whole."""
    with suppress(ConnectionError):
        await response.prepare(request)
        await asyncio.sleep(_BREAK_DELAY)
        await response.write(last_words)
        await asyncio.sleep(_BREAK_DELAY)
    if request.transport:
        request.transport.close()

"""The server: takes a request on loopback, and refuses it or sends it upstream."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from . import asking, relay, signing
from .gate import MAX_BYTES, Gate
from .judging import stalled
from .refusals import BROKEN, FINAL, Refusal
from .upstream import Upstream

STALL_SECONDS = 600.0  # the time limit of OpenAI's and Anthropic's SDKs
KEEP_ALIVE_SECONDS = 2.0

_LOOPBACK = re.compile(r"(localhost\.?|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


@asynccontextmanager
async def serving(
    upstream: str,
    *,
    port: int = 0,
    all_requests: bool = False,
    stall: float = STALL_SECONDS,
    keep_alive: float = KEEP_ALIVE_SECONDS,
    signer: signing.Signer = signing.sign_again,
    on_request: Callable[[bool], None] = lambda checked: None,
    on_refusal: Callable[[str], None] = lambda message: None,
) -> AsyncIterator[str]:
    """Guard `upstream` on loopback, and yield the address to use in its place.

    `all_requests` also checks requests that offer no tools. `on_request` hears of each model request that is
    sent on, and whether it is checked. `on_refusal` gets the message of each error that the guard makes.
    """
    target = Upstream(upstream)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_field_size=2**16,
    ) as session:
        proxy = _Proxy(target, session, all_requests, stall, keep_alive, signer, on_request, on_refusal)
        silent = logging.Logger("http_guard", logging.CRITICAL)  # aiohttp would log a bad header, key and all
        # Cancelling the handler of a client that hangs up closes its upstream connection.
        server = web.Server(
            proxy.handle, handler_cancellation=True, access_log=None, logger=silent, max_field_size=2**16
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()


@dataclass
class _Proxy:
    upstream: Upstream
    session: aiohttp.ClientSession
    all_requests: bool
    stall: float
    keep_alive: float
    signer: signing.Signer
    on_request: Callable[[bool], None]
    on_refusal: Callable[[str], None]
    ask_usage: bool = True

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        route = asking.route(request.path) if request.method == "POST" else ""
        try:
            # A web page can reach loopback under a name of its own, and the upstream would never see that name.
            if not _LOOPBACK.fullmatch(request.headers.get("Host", "")):
                raise Refusal(403, "wrong_host", "it answers only to 127.0.0.1 and localhost.")
            if "websocket" in request.headers.get("Upgrade", "").lower():
                raise asking.unreadable("a WebSocket")
            return await self._forward(request, route)
        except Refusal as refusal:
            self.on_refusal(refusal.message)
            wire = asking.error_format(route, request.path)
            body = refusal.theirs or json.dumps(refusal.body(wire)).encode()
            return web.Response(status=refusal.status, headers=refusal.headers(wire), body=body)

    async def _forward(self, request: web.BaseRequest, route: str) -> web.StreamResponse:
        headers = relay.passed_on(request.headers, decoded=True)
        authorization = headers.get("Authorization", "")
        target, signed = request.rel_url.raw_path_qs, authorization.startswith(signing.SCHEME)
        url, proxy = self.upstream.locate(target, signing.region_of(authorization) if signed else "")
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        asked, data = None, request.content if request.body_exists else None
        body = b""
        if route or signed or (request.method == "POST" and "json" in request.content_type):
            received = await _body_of(request)
            if request.method == "POST":
                asked = asking.read(route, request.path, received, self.all_requests, self.ask_usage)
            body, data = asked.body if asked else received, None
            headers.popall("Content-Length", None)
            if signed:
                sent = signing.Signed(
                    request.method, f"http://{request.host}{target}", request.headers, received
                )
                headers.update(await asyncio.to_thread(self.signer, sent, url, body))
        if asked:
            headers["Accept-Encoding"] = "identity"
            self.on_request(asked.checked)
        timeout = asyncio.timeout(self.stall if asked and asked.checked else None)
        try:
            async with timeout:
                reply = await self.session.request(
                    request.method,
                    URL(url, encoded=True),
                    headers=headers,
                    data=body or data,
                    proxy=proxy,
                    allow_redirects=False,
                    auto_decompress=bool(asked),
                )
        except relay.NETWORK_ERRORS as error:
            raise (stalled(self.stall) if timeout.expired() else _unreachable(error)) from None
        async with reply:
            if not asked:
                return await relay.untouched(request, reply, False, b"")
            if reply.status >= 400:
                return await self._pass_error(request, reply, asked)
            if reply.status >= 300:
                reason = "the upstream redirects this request, which would take it past the guard."
                raise Refusal(FINAL, "redirected", f"{reason} Give the guard the final address.")
            gate = Gate(asked, reply.headers.get("Content-Type", ""))
            return await relay.through(gate, request, reply, self.stall, self.keep_alive, self.on_refusal)

    async def _pass_error(
        self, request: web.BaseRequest, reply: aiohttp.ClientResponse, asked: asking.Asked
    ) -> web.StreamResponse:
        start = b""
        if asked.added_usage and reply.status in (400, 422):
            with suppress(*relay.NETWORK_ERRORS):  # the next read raises it again
                start = await reply.content.readany()
        if b"stream_options" in start or b"include_usage" in start:
            self.ask_usage = False
            reason = "the upstream refuses to be asked for its token count, so the guard will no longer ask."
            raise Refusal(BROKEN, "no_usage", f"{reason} Try again.")
        return await relay.untouched(request, reply, True, start)


async def _body_of(request: web.BaseRequest) -> bytes:
    body = bytearray()
    try:
        while max(len(body), request.content_length or 0) <= MAX_BYTES:
            if request.content.at_eof():
                return bytes(body)
            body += await request.content.readany()
    except (web.RequestPayloadError, aiohttp.http.HttpProcessingError):
        raise asking.unreadable("a request whose body cannot be decoded") from None
    raise Refusal(413, "too_large", f"the request is over the limit of {MAX_BYTES >> 20} MiB.")


def _unreachable(error: Exception) -> Refusal:
    """aiohttp's messages can hold the URL, and so a key. Only those about a connection do not."""
    cause = str(error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
    return Refusal(BROKEN, "unreachable", f"the upstream gave no reply ({cause}).")

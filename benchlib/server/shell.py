"""A thin aiohttp shell: it finds a request's conversation and puts the reply on the socket."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

import msgspec
from aiohttp import web
from aiohttp.abc import AbstractAccessLogger

from benchlib.cases.case import Case
from benchlib.cases.endings import ENDINGS
from benchlib.errors import UsageError, one_of
from benchlib.records.format import Exchange
from benchlib.server.conversation import Conversation
from benchlib.wires import WIRES, side_reply, wire_at
from benchlib.wires.parts import Reply, Request, Wire, encode

MAX_BODY_BYTES = 16 * 2**20

# Node's fetch throws away bytes that arrive together with the close.
_RESET_DELAY = 0.05


class Model(Protocol):
    """A Conversation, or whatever else decides what the fake model says."""

    @property
    def on_stall(self) -> Callable[[], None]: ...

    def respond(self, wire: Wire, request: Request) -> tuple[Reply, Exchange | None]: ...


Finder = Callable[[web.Request, Wire, Request], Model]
OnRefusal = Callable[[web.BaseRequest, int], None]


class _Scripted(web.Response):
    """A reply that was meant, whatever its status."""


@asynccontextmanager
async def serving(
    find: Finder,
    port: int = 0,
    on_refusal: OnRefusal = lambda *_: None,
    listener: socket.socket | None = None,
) -> AsyncIterator[str]:
    """Serve on loopback and yield the base URL. `find` raises UsageError for a request it cannot place."""

    # The access log also hears of what no handler sees: broken HTTP, and a handler's own crash.
    class Refusals(AbstractAccessLogger):
        def log(self, request: web.BaseRequest, response: web.StreamResponse, time: float) -> None:
            if response.status >= 400 and not isinstance(response, _Scripted):
                on_refusal(request, response.status)

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.router.add_route("*", "/{path:.*}", partial(_handle, find))
    # Without cancellation, a stalled handler outlives its client.
    runner = web.AppRunner(app, handler_cancellation=True, access_log_class=Refusals, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(
            runner, listener or socket.create_server(("127.0.0.1", port)), backlog=1024
        ).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def by_ending(case: Case) -> Finder:
    """For `benchlib serve`: the path starts with the ending, and no state is kept between requests."""

    def find(http: web.Request, wire: Wire, request: Request) -> Conversation:
        ending = one_of("ending", http.path.split("/")[1], ENDINGS)
        how = "streamed" if request.streamed else "unstreamed"
        one_of(f"ending for {how} {wire.name}", ending, wire.endings(request.streamed))
        if case.offset is None and not ENDINGS[ending].whole:
            raise UsageError(f"shape {case.shape} is a control and cannot be cut")
        return Conversation(msgspec.structs.replace(case, ending=ending), assume_tool=True)

    return find


async def _handle(find: Finder, http: web.Request) -> web.StreamResponse:
    wire = wire_at(http.path)
    if wire is None:
        known = ", ".join(wire.example_path for wire in WIRES.values())
        side = side_reply(http.path)
        return _plain(side) if side else _refusal(404, f"unknown path {http.path}; models answer at {known}")
    if http.method != "POST":
        return _refusal(405, f"{http.path} takes POST")
    try:
        if (http.content_length or 0) > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, http.content_length or 0)
        body = json.loads(await http.read())
        encode(body)  # JSON's escapes allow a lone surrogate, which no reply or record could hold
        request = wire.read(http.path, body, http.headers)
        await asyncio.sleep(0)  # a tool's note that was sent before this request is then read before it
        conversation = find(http, wire, request)
        reply, exchange = conversation.respond(wire, request)
    except web.HTTPRequestEntityTooLarge:
        return _refusal(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")
    except web.RequestPayloadError as error:
        return _refusal(400, f"the body could not be read: {error}")
    except UsageError as error:
        return _refusal(404, str(error))
    except (ValueError, RecursionError) as error:
        return _refusal(400, f"the body is not valid JSON: {error}")
    except (LookupError, TypeError, AttributeError) as error:
        return _refusal(400, f"the body is not a {wire.name} request: {error!r}")

    response = _plain(reply) if reply.close == "end" else _unfinished(reply)
    try:
        await response.prepare(http)
        await (response.write_eof() if reply.close == "end" else response.write(reply.body))
    except ConnectionResetError:  # the client has gone, so the reply stays undelivered
        return response
    if exchange:
        exchange.delivered = True
    if reply.close == "stall":
        conversation.on_stall()
        await asyncio.Event().wait()
    if reply.close == "reset":
        await asyncio.sleep(_RESET_DELAY)
        if http.transport:
            http.transport.close()  # force_close() would end the body properly first
    return response


def _plain(reply: Reply) -> web.Response:
    response = _Scripted(body=reply.body, status=reply.status, headers={"Content-Type": reply.content_type})
    if reply.content_length is None:
        response.enable_chunked_encoding()
    return response


def _unfinished(reply: Reply) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": reply.content_type})
    response.content_length = reply.content_length
    return response


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"type": "invalid_request_error", "message": message}}, status=status)

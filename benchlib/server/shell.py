"""A thin aiohttp shell: it finds a request's conversation and puts the reply on the socket."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import msgspec
from aiohttp import web

from benchlib.cases.case import Case
from benchlib.cases.endings import ENDINGS
from benchlib.errors import UsageError, one_of
from benchlib.server.conversation import Conversation
from benchlib.wires import WIRES, json_reply, side_reply, wire_at
from benchlib.wires.parts import Reply, Request, Wire

MAX_BODY_BYTES = 16 * 2**20

# Node's fetch throws away bytes that arrive together with the close.
_RESET_DELAY = 0.05

Finder = Callable[[web.Request, Wire, Request], Conversation]


@asynccontextmanager
async def serving(find: Finder, port: int = 0) -> AsyncIterator[str]:
    """Serve on loopback and yield the base URL. `find` raises UsageError for a request it cannot place."""
    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.router.add_route("*", "/{path:.*}", partial(_handle, find))
    # Without cancellation, a stalled handler outlives its client.
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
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
        return _plain(
            side_reply(http.path) or _refusal(404, f"unknown path {http.path}; models answer at {known}")
        )
    if http.method != "POST":
        return _plain(_refusal(405, f"{http.path} takes POST"))
    try:
        if (http.content_length or 0) > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, http.content_length or 0)
        request = wire.read(http.path, json.loads(await http.read()), http.headers)
    except web.HTTPRequestEntityTooLarge:
        return _plain(_refusal(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB"))
    except (ValueError, RecursionError) as error:
        return _plain(_refusal(400, f"the body is not valid JSON: {error}"))
    except (LookupError, TypeError, AttributeError) as error:
        return _plain(_refusal(400, f"the body is not a {wire.name} request: {error!r}"))
    try:
        conversation = find(http, wire, request)
    except UsageError as error:
        return _plain(_refusal(404, str(error)))

    reply, exchange = conversation.respond(wire, request)
    response = _plain(reply) if reply.close == "end" else _unfinished(reply)
    await response.prepare(http)
    await (response.write_eof() if reply.close == "end" else response.write(reply.body))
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
    response = web.Response(
        body=reply.body, status=reply.status, headers={"Content-Type": reply.content_type}
    )
    if reply.content_length is None:
        response.enable_chunked_encoding()
    return response


def _unfinished(reply: Reply) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": reply.content_type})
    response.content_length = reply.content_length
    return response


def _refusal(status: int, message: str) -> Reply:
    return json_reply({"error": {"type": "invalid_request_error", "message": message}}, status)

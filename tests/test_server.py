import asyncio
import json
import socket
from urllib.parse import urlsplit

import aiohttp
import pytest
from decoding import events, fragment

from benchlib.cases.case import Case
from benchlib.server.conversation import Conversation
from benchlib.server.shell import MAX_BODY_BYTES, serving

LAST_CHUNK = b"\r\n0\r\n\r\n"


def exchange(served, path, body, length=None, header=""):
    """One request on a bare socket, read until the server closes it."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\n{header}Connection: close\r\n"
    head += f"Content-Length: {length or len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(served).port), timeout=30) as connection:
        connection.sendall(head.encode() + body)
        if length:
            return connection.recv(65536), b""
        head, _, rest = connection.makefile("rb").read().partition(b"\r\n\r\n")
    return head, rest


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses", "/v1/messages"])
def test_drop_ends_the_http_body_and_reset_does_not(served, path):
    request = {"stream": True, "messages": [], "input": []}
    (_, dropped), (head, reset) = (
        exchange(served, f"/{ending}{path}", request) for ending in ("drop", "reset")
    )
    assert b"chunked" in head
    assert dropped.endswith(LAST_CHUNK)
    assert len(reset) == len(dropped) - len(b"0\r\n\r\n")
    assert not reset.endswith(LAST_CHUNK)


@pytest.mark.parametrize("ending", ["drop", "reset"])
def test_without_streaming_half_the_body_arrives(served, ending):
    head, body = exchange(served, f"/{ending}/v1/chat/completions", {"messages": []})
    promised = int(head.split(b"Content-Length: ")[1].split()[0])
    assert len(body) == promised // 2


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/length/v1/chat/completions", b"{nope", b"400", b"not valid JSON"),
        ("/length/v1/chat/completions", b"[" * 200_000, b"400", b"not valid JSON"),
        ("/length/v1/chat/completions", b"[]", b"400", b"not a chat request"),
        ("/length/v1/chat/completions", {"messages": [7]}, b"400", b"not a chat request"),
        ("/length/v1/chat/completions", {"messages": [], "model": "\ud800"}, b"400", b"surrogate"),
        (
            "/length/v1/chat/completions",
            {"messages": [], "tools": [{"function": {"name": "\udc00"}}]},
            b"400",
            b"surrogate",
        ),
        ("/length/v1/nothing", {}, b"404", b"/v1/chat/completions"),
        ("/lenght/v1/chat/completions", {"messages": []}, b"404", b"choose from: complete, length"),
        ("/half-frame/v1/chat/completions", {"messages": []}, b"404", b"unstreamed chat"),
    ],
    ids=range(9),
)
def test_a_bad_request_gets_a_clear_refusal(served, path, body, status, words):
    head, reply = exchange(served, path, body)
    assert head.split()[1] == status
    assert words in reply


@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
def test_a_body_that_does_not_unpack_is_the_clients_fault(served, encoding):
    head, _ = exchange(
        served, "/length/v1/chat/completions", b"not packed", header=f"Content-Encoding: {encoding}\r\n"
    )
    assert head.split()[1] == b"400"


def test_a_body_over_the_limit_is_refused_before_it_is_sent(served):
    head, _ = exchange(served, "/length/v1/chat/completions", b"", length=MAX_BODY_BYTES + 1)
    assert head.split()[1] == b"413"


def test_200_trials_at_once_stay_apart():
    cases = [Case("file", "reset" if offset % 2 else "length", str(offset), offset) for offset in range(200)]
    conversations = [Conversation(case, assume_tool=True) for case in cases]

    async def ask(session, url, number):
        body = b""
        async with session.post(
            f"{url}/{number}/chat/completions", json={"stream": True, "messages": []}
        ) as reply:
            try:
                async for piece in reply.content.iter_any():
                    body += piece
            except aiohttp.ClientPayloadError:
                return "reset"
        return "".join(fragment("chat", event) for event in events("chat", body))

    async def ask_all():
        async with (
            serving(lambda http, *_: conversations[int(http.path.split("/")[1])]) as url,
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
        ):
            return await asyncio.gather(*(ask(session, url, number) for number in range(200)))

    assert asyncio.run(ask_all()) == [
        "reset" if case.offset % 2 else case.texts[0][: case.offset] for case in cases
    ]
    assert all(
        [exchange.delivered for exchange in conversation.exchanges] == [True]
        for conversation in conversations
    )

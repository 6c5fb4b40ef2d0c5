"""The HTTP guard on real sockets, between a plain client and an upstream that each test scripts."""

import asyncio
import gzip
import json
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import wraps
from itertools import product

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from benchlib.cases.case import Case
from benchlib.cases.endings import ENDINGS
from benchlib.guards.http_guard import asking, proxy, relay, serving
from benchlib.guards.http_guard.refusals import Refusal
from benchlib.guards.http_guard.upstream import Upstream
from benchlib.server import shell
from benchlib.servers.matching import played
from benchlib.wires import WIRES

CHAT, SSE = "/v1/chat/completions", {"Content-Type": "text/event-stream"}
TOOL = {"name": "write_file"}
ASK = {"messages": [], "tools": [{"function": TOOL}], "stream": True}
WHOLE, CUT = (played("chat", True, ending, 300).body.encode("latin-1") for ending in ("complete", "length"))
TEXT = b'data: {"choices": [{"delta": {"content": "I will."}}]}\n\n'
SIGNED = {
    "Authorization": "AWS4-HMAC-SHA256 Credential=k/20270101/eu-west-1/bedrock/aws4_request, "
    "SignedHeaders=host, Signature=00"
}


def run(test):
    return wraps(test)(
        lambda *arguments, **named: asyncio.run(asyncio.wait_for(test(*arguments, **named), 30))
    )


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr(relay, "_BREAK_DELAY", 0)


@asynccontextmanager
async def guarded(*script, status=200, headers=SSE, path="", **options):
    """Yields a client, and the requests that got upstream. A step is bytes to send, or something to await."""
    seen = []

    async def upstream(request):
        seen.append((request, await request.content.read()))
        response = web.StreamResponse(status=status, headers=headers)
        await response.prepare(request)
        for step in script:
            await (response.write(step) if isinstance(step, bytes) else step(request, response))
        return response

    async with (
        RawTestServer(upstream) as server,
        serving(str(server.make_url(path)), **options) as url,
        aiohttp.ClientSession(url, cookie_jar=aiohttp.DummyCookieJar()) as client,
    ):
        yield client, seen


def pause(seconds):
    return lambda *_: asyncio.sleep(seconds)


async def outcome(client, path=CHAT, method="POST", **more):
    """The status, the bytes, and whether the body ended in good order."""
    body = b""
    more = {"json": ASK} | more if method == "POST" and "data" not in more else more
    async with client.request(method, path, allow_redirects=False, **more) as reply:
        try:
            async for piece in reply.content.iter_any():
                body += piece
        except aiohttp.ClientPayloadError:
            return reply.status, body, False
    return reply.status, body, True


def request_on(wire, streamed):
    path, body = WIRES[wire].example_path, {"messages": [], "stream": streamed}
    body |= {
        "chat": {"tools": [{"function": TOOL}], "max_tokens": 300},
        "responses": {"tools": [TOOL], "input": "Go.", "max_output_tokens": 300},
        "anthropic": {"tools": [TOOL], "max_tokens": 300},
        "bedrock": {"toolConfig": {"tools": [{"toolSpec": TOOL}]}, "inferenceConfig": {"maxTokens": 300}},
        "gemini": {
            "contents": [],
            "tools": [{"function_declarations": [TOOL]}],
            "generation_config": {"max_output_tokens": 300},
        },
        "ollama": {"tools": [{"function": TOOL}], "options": {"num_predict": 300}},
    }[wire]
    return path if streamed else path.replace("-stream", "").replace("streamG", "g"), body


@run
async def test_every_ending_of_the_fake_server():
    async def check(wire, streamed, name):
        path, body = request_on(wire, streamed)
        status, got, ended = await outcome(client, f"{guard}/{name}{path}", json=body)
        if ENDINGS[name].whole:
            assert (status, ended) == (200, True) and b"quick" in got, (wire, streamed, name)
        else:
            assert (status >= 400 or not ended) and b"quick" not in got, (wire, streamed, name)

    async with (
        shell.serving(shell.by_ending(Case("file", "complete", "in-string", 900))) as upstream,
        serving(upstream, stall=1.5) as guard,
        aiohttp.ClientSession() as client,
    ):
        routes = product(WIRES, (True, False))
        await asyncio.gather(
            *(check(wire, how, name) for wire, how in routes for name in WIRES[wire].endings(how))
        )


@run
async def test_text_arrives_while_the_reply_goes_on_and_a_cut_then_breaks_the_connection():
    heard = asyncio.Event()
    async with (
        guarded(TEXT, lambda *_: heard.wait(), CUT) as (client, _),
        client.post(CHAT, json=ASK) as reply,
    ):
        assert await reply.content.readexactly(len(TEXT)) == TEXT
        heard.set()
        assert "cut off" in json.loads((await reply.content.readuntil(b"\n\n"))[5:])["error"]["message"]
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.read()


@run
async def test_a_long_call_keeps_the_client_alive_and_is_no_stall():
    steps = [step for frame in WHOLE.splitlines(True) for step in (frame, pause(0.01))]
    async with guarded(*steps, keep_alive=0.05, stall=0.6) as (client, _):
        status, body, ended = await outcome(client)
    assert (status, ended) == (200, True) and body.startswith(b": keep-alive\n\n" * 3)
    assert body.replace(b": keep-alive\n\n", b"") == WHOLE


@run
async def test_a_reply_that_opens_and_then_thinks_in_silence_is_seen_to_open():
    opening, heard = b'data: {"choices": [{"delta": {"role": "assistant"}}]}\n\n', asyncio.Event()
    async with (
        guarded(opening, lambda *_: heard.wait(), WHOLE, keep_alive=0.05) as (client, _),
        client.post(CHAT, json=ASK) as reply,
    ):
        await reply.content.readuntil(opening)
        heard.set()
        assert await reply.read() == WHOLE


@run
async def test_pings_are_no_progress():
    async with guarded(WHOLE[:900], *[b"\n\n: ping\n\n", pause(0.02)] * 999, stall=0.1) as (client, _):
        status, body, _ = await outcome(client)
    assert status == 504 and b"stall of 0.1 s" in body


@run
async def test_a_whole_reply_does_not_wait_for_the_upstream_to_close():
    async with guarded(WHOLE, pause(99)) as (client, _), client.post(CHAT, json=ASK) as reply:
        assert await reply.content.readexactly(len(WHOLE)) == WHOLE


@run
async def test_a_client_that_hangs_up_cancels_the_upstream_request():
    holding, cancelled = asyncio.Event(), asyncio.Event()

    async def wait(*_):
        holding.set()
        try:
            await asyncio.sleep(99)
        finally:
            cancelled.set()

    async with guarded(WHOLE[:900], wait) as (client, _):
        waiting = asyncio.create_task(outcome(client))
        await holding.wait()
        waiting.cancel()
        await cancelled.wait()


@run
async def test_the_request_goes_on_unchanged_and_no_cookie_is_kept():
    headers, body = (
        {"Authorization": "Bearer k", "X-Own": "1", "Proxy-Authorization": "p"},
        json.dumps(ASK, indent=3),
    )
    async with guarded(WHOLE, headers=SSE | {"Set-Cookie": "a=b"}, path="/base") as (client, seen):
        for path in (f"{CHAT}?key=a%26b", f"/base{CHAT}?key=a%26b"):
            assert await outcome(client, path, data=body, headers=headers) == (200, WHOLE, True)
    for request, sent in seen:
        assert (request.raw_path, sent.decode()) == (f"/base{CHAT}?key=a%26b", body)
        assert (request.headers["Authorization"], request.headers["X-Own"]) == ("Bearer k", "1")
        assert not {"Cookie", "Proxy-Authorization"} & set(request.headers)


@run
async def test_it_stops_asking_for_usage_of_a_server_that_refuses_that():
    async with guarded(b'{"error": "stream_options is unknown"}', status=400) as (client, seen):
        assert [(await outcome(client, json=ASK | {"max_tokens": 9}))[0] for _ in range(2)] == [502, 400]
    assert [b"include_usage" in body for _, body in seen] == [True, False]


@pytest.mark.parametrize(("reply", "status"), [(WHOLE, 200), (CUT, 400)], ids=["whole", "cut"])
@run
async def test_compressed_bodies_are_read(reply, status):
    packed = {"Content-Encoding": "gzip"}
    async with guarded(gzip.compress(reply), headers=SSE | packed) as (client, seen):
        got = await outcome(client, data=gzip.compress(json.dumps(ASK).encode()), headers=packed)
    assert got[0] == status and (got[1] == reply) == (status == 200) and json.loads(seen[0][1]) == ASK


@run
async def test_the_providers_errors_and_other_paths_pass_untouched():
    async with guarded(b"Slow down.", status=429, headers={"Retry-After": "7"}) as (client, seen):
        async with client.post(CHAT, json=ASK) as reply:
            assert (reply.status, reply.headers["Retry-After"], await reply.read()) == (
                429,
                "7",
                b"Slow down.",
            )
        assert (await outcome(client, "/v1/files", data=b"\0" * 10**6))[:2] == (429, b"Slow down.")
        assert (await outcome(client, CHAT, "GET"))[0] == (await outcome(client, "/", "DELETE"))[0] == 429
    assert [len(body) for _, body in seen[1:]] == [10**6, 0, 0]


@run
async def test_a_head_request_keeps_its_length():
    async with guarded(headers={"Content-Length": "5"}) as (client, _), client.head("/") as reply:
        assert (reply.status, reply.content_length) == (200, 5)


@run
async def test_a_break_in_a_reply_that_is_not_checked_still_reaches_the_client():
    async def reset(request, _):
        await asyncio.sleep(0.05)
        request.transport.close()

    async with guarded(TEXT, reset) as (client, _):
        assert await outcome(client, json={"stream": True}) == (200, TEXT, False)
        assert await outcome(client, "/v1/files/1", "GET") == (200, TEXT, False)


@run
async def test_no_redirect_is_followed_and_none_takes_a_model_request_past_the_guard():
    async with guarded(status=307, headers={"Location": "/elsewhere"}) as (client, seen):
        assert [(await outcome(client, path))[0] for path in (CHAT, "/v1/messages/count_tokens")] == [
            400,
            307,
        ]
    assert len(seen) == 2


@run
async def test_what_is_refused_never_gets_upstream(monkeypatch):
    monkeypatch.setattr(proxy, "MAX_BYTES", 2**20)
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    async with guarded(WHOLE) as (client, seen):
        for reason, request in {
            b"only to 127.0.0.1": {"headers": {"Host": "rebound.test"}},
            b"WebSocket": {"method": "GET", "headers": {"Upgrade": "websocket", "Connection": "upgrade"}},
            b"not a JSON object": {"data": b"{"},
            b"not laid out": {"json": {"tools": [1]}},
            b"1 MiB": {"data": b" " * (2**20 + 1)},
            b"botocore is not installed": {"path": "/model/m/converse", "headers": SIGNED},
        }.items():
            status, body, _ = await outcome(client, **request)
            assert 400 <= status < 500 and reason in body
    assert not seen


@pytest.mark.parametrize(
    ("path", "expected"),
    {
        "/openai/deployments/d/chat/completions": "chat",
        "//V1/Chat/Completions/": "chat",
        "/openai/v1/responses": "responses",
        "/anthropic/v1/messages": "anthropic",
        "/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict": "anthropic",
        "/v1/projects/p/locations/l/publishers/google/models/m:generateContent": "gemini",
        "/model/arn:aws:bedrock:r:1:profile/m/converse": "bedrock",
        **dict.fromkeys(
            [
                *(
                    "/model/m/invoke",
                    "/model/m/invoke-with-response-stream",
                    "/v1/completions",
                    "/api/generate",
                ),
                *("/v1/batches", "/v1/messages/batches", "/v1beta/models/m:batchGenerateContent"),
                *("/v1/threads/t/runs", "/v1beta/interactions", "/v1internal:generateContent", "/v2/chat"),
            ],
            "refused",
        ),
        **dict.fromkeys(
            [
                *("/v1/messages/count_tokens", "/v1/responses/input_tokens", "/v1beta/models/m:countTokens"),
                *("/v1/responses/compact", "/publishers/anthropic/models/count-tokens:rawPredict"),
            ],
            "passed",
        ),
    }.items(),
)
def test_paths(path, expected):
    try:
        asked = asking.read(
            asking.route(path), path, json.dumps(ASK | {"prompt": "Go."}).encode(), False, True
        )
        assert (asked.wire if asked else "passed") == expected
    except Refusal:
        assert expected == "refused"


def test_requests_that_make_no_call_pass_and_background_mode_does_not():
    for path in ("/v1/embeddings", "/model/amazon.titan-embed-text-v2:0/invoke", "/v1/threads/t/messages"):
        assert asking.read(asking.route(path), path, b'{"input": "a"}', True, True) is None
    with pytest.raises(Refusal, match="background"):
        asking.read("responses", "/responses", b'{"background": true}', False, True)


@pytest.mark.parametrize(
    ("wire", "body", "checked"),
    [
        ("chat", {"response_format": {"type": "json_schema"}}, True),
        ("chat", {"response_format": {"type": "text"}, "tools": []}, False),
        ("chat", {"functions": [TOOL]}, True),
        ("chat", {"tools": [{"function": TOOL}], "tool_choice": "none"}, False),
        ("responses", {"text": {"format": {"type": "json_object"}}}, True),
        ("responses", {"prompt": {"id": "stored"}}, True),
        ("anthropic", {"output_config": {"format": {"type": "json_schema"}}}, True),
        ("anthropic", {"tools": [TOOL], "max_tokens": 1}, False),
        ("bedrock", {"outputConfig": {"textFormat": {"type": "json_schema"}}}, True),
        ("gemini", {"generationConfig": {"responseMimeType": "application/json"}}, True),
        ("gemini", {"cachedContent": "cachedContents/1"}, True),
        ("ollama", {"format": "json"}, True),
        ("ollama", {"format": ""}, False),
    ],
)
def test_which_requests_are_checked(wire, body, checked):
    assert asking.read(wire, "/", json.dumps(body).encode(), False, True).checked == checked


@run
async def test_the_proxy_variables_are_honoured(monkeypatch):
    seen = []

    async def between(request):
        seen.append(request.raw_path)
        return web.Response(body=WHOLE, headers=SSE)

    async with RawTestServer(between) as other:
        monkeypatch.setenv("HTTP_PROXY", str(other.make_url("")))
        for exempt, passed in (("", 0), ("127.0.0.1", 1)):
            monkeypatch.setenv("NO_PROXY", exempt)
            async with guarded(WHOLE) as (client, direct):
                assert (await outcome(client), len(direct)) == ((200, WHOLE, True), passed)
    assert len(seen) == 1


@run
async def test_a_certificate_that_nobody_vouches_for_is_refused(tmp_path):
    key, certificate, context = (
        tmp_path / "key",
        tmp_path / "certificate",
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1".split()  # noqa: SIM905
    subprocess.run(
        ["openssl", "req", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context.load_cert_chain(certificate, key)
    server, said = RawTestServer(lambda request: pytest.fail("it got through")), []
    await server.start_server(ssl=context)
    async with (
        serving(str(server.make_url("")), on_refusal=said.append) as url,
        aiohttp.ClientSession(url) as client,
    ):
        status, body, _ = await outcome(client, f"{CHAT}?key=SECRET", headers={"Authorization": "SECRET"})
    await server.close()
    assert status == 502 and b"CERTIFICATE_VERIFY_FAILED" in body and "SECRET" not in f"{said}{body}"


def test_a_request_chooses_no_more_of_the_upstream_than_bedrocks_region():
    bedrock = Upstream("https://bedrock-runtime.{region}.amazonaws.com")
    assert bedrock.locate("//a/b", "eu-west-1")[0] == "https://bedrock-runtime.eu-west-1.amazonaws.com//a/b"
    with pytest.raises(Refusal, match="region"):
        bedrock.locate("/", "s3")

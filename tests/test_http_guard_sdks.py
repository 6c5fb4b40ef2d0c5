"""Each provider's official SDK, through the HTTP guard to the fake server's replies."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack
from types import SimpleNamespace

import anthropic
import boto3
import ollama
import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from google import genai

from benchlib.cases.shapes import argument_texts
from benchlib.guards.http_guard import serving, signing
from benchlib.wires import WIRES, call_turn, play, wire_at

USER = [{"role": "user", "content": "Write it."}]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
FUNCTION = {"name": "write_file", "parameters": SCHEMA}
each_wire = pytest.mark.parametrize("wire", WIRES)


@pytest.fixture(scope="module")
def stage():
    """A guard and its upstream, on a thread. The upstream sends `script`, with a pause after each frame."""
    stage = SimpleNamespace(script=None, seen=[])

    async def upstream(http):
        wire, body = wire_at(http.path), await http.read()
        stage.seen.append(
            SimpleNamespace(url=f"http://{http.host}{http.raw_path}", headers=http.headers, body=body)
        )
        ending, lead = stage.script
        turn = call_turn("1", "write_file", argument_texts("file"), ending, 900, 999, lead)
        request = wire.read(http.path, json.loads(body), http.headers)
        reply, opening = play(wire, turn, request), []
        if (wire.name, lead) == ("gemini", "text"):  # its one frame has the call too
            opening = list(wire.stream(call_turn("1", "", [], "drop", lead=lead), request))
        response = web.StreamResponse(headers={"Content-Type": reply.content_type})
        await response.prepare(http)
        for frame in opening + reply.frames:
            middle = len(frame) // 2
            for half in (frame[:middle], frame[middle:]):
                await response.write(half)
                await asyncio.sleep(0.002)
        return response

    async def start():
        server = await stack.enter_async_context(RawTestServer(upstream))
        stage.url = await stack.enter_async_context(serving(str(server.make_url(""))))
        stage.restless = await stack.enter_async_context(serving(str(server.make_url("")), keep_alive=0))

    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield stage
    asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(autouse=True)
def aws_keys(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "dummy")
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between an SDK's retries
    yield
    signing._session.cache_clear()


def ask(wire, url, streamed, **keys):
    """All that the SDK gives for one request, which it may try twice."""
    if wire in ("chat", "responses"):
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=1)
    if wire == "chat":
        tools = [{"type": "function", "function": FUNCTION}]
        reply = client.chat.completions.create(
            model="m", messages=USER, tools=tools, max_tokens=300, stream=streamed
        )
    elif wire == "responses":
        tools = [{"type": "function", **FUNCTION}]
        reply = client.responses.create(
            model="m", input="Go.", tools=tools, max_output_tokens=300, stream=streamed
        )
    elif wire == "anthropic":
        messages = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=1).messages
        tools = [{"name": "write_file", "input_schema": SCHEMA}]
        reply = messages.create(model="m", messages=USER, tools=tools, max_tokens=300, stream=streamed)
    elif wire == "bedrock":
        config = Config("us-east-1", retries={"mode": "standard", "total_max_attempts": 2})
        client = boto3.client("bedrock-runtime", endpoint_url=url, config=config, **keys)
        reply = (client.converse_stream if streamed else client.converse)(
            modelId="arn:aws:bedrock:us-east-1:1:inference-profile/vendor.model:0",
            messages=[{"role": "user", "content": [{"text": "Write it."}]}],
            toolConfig={"tools": [{"toolSpec": {"name": "write_file", "inputSchema": {"json": SCHEMA}}}]},
            inferenceConfig={"maxTokens": 300},
        )
        reply = reply.get("stream", reply)
    elif wire == "gemini":
        options = {"base_url": url, "retry_options": {"attempts": 2}}
        client = genai.Client(api_key="dummy", vertexai=False, http_options=options)
        config = {"tools": [{"function_declarations": [FUNCTION]}], "max_output_tokens": 300}
        method = client.models.generate_content_stream if streamed else client.models.generate_content
        reply = method(model="m", contents="Write it.", config=config)
    else:
        tools = [{"type": "function", "function": FUNCTION}]
        reply = ollama.Client(url).chat("m", USER, tools=tools, options={"num_predict": 300}, stream=streamed)
    return list(reply) if streamed else [reply]


@each_wire
def test_signs_of_life_change_nothing_that_an_sdk_gives(stage, wire):
    stage.script = ("complete", "none")
    plain, kept_alive = (ask(wire, url, True) for url in (stage.url, stage.restless))
    if wire == "gemini":
        plain, kept_alive = (
            [one.function_calls for one in side if one.function_calls or one.text]
            for side in (plain, kept_alive)
        )
    assert plain == kept_alive and "quick" in repr(plain)


@each_wire
@pytest.mark.parametrize(
    ("streamed", "ending", "lead", "cause", "tries"),
    [
        (False, "disguised", "none", "output limit of 300 tokens", 1),
        (True, "drop", "none", "before it gave a reason", 2),
        (True, "disguised", "text", "output limit of 300 tokens", 1),  # an event, since text has gone out
    ],
)
def test_the_sdk_raises_with_the_cause_and_retries_only_a_broken_reply(
    stage, wire, streamed, ending, lead, cause, tries
):
    stage.script, stage.seen = (ending, lead), []
    with pytest.raises(Exception, match=cause):
        ask(wire, stage.url, streamed)
    assert len(stage.seen) == (1 if wire == "ollama" else tries)  # its SDK never retries


def test_bedrock_gets_a_signature_for_its_own_address(stage):
    stage.script, stage.seen = ("complete", "none"), []
    ask("bedrock", stage.url, False)
    (seen,) = stage.seen
    names = seen.headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest("POST", seen.url, {name: seen.headers[name] for name in names}, seen.body)
    request.context["timestamp"] = seen.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("dummy", "dummy", "dummy"), "bedrock", "us-east-1")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert seen.headers["Authorization"].endswith(signature) and {"host", "x-amz-security-token"} < set(names)
    assert stage.url not in seen.url and "%2F" in seen.url


def test_the_guard_lends_its_aws_identity_to_nobody(stage):
    stage.seen = []
    with pytest.raises(Exception, match=r"ValidationException.*other credentials"):
        ask("bedrock", stage.url, False, aws_access_key_id="dummy", aws_secret_access_key="guessed")
    assert not stage.seen

"""Each provider's official SDK reads our whole replies, and its types accept every event of the cut ones."""

import json

import anthropic
import boto3
import botocore.session
import ollama
import openai
import pytest
from botocore.validate import ParamValidator
from decoding import events
from google import genai
from pydantic import TypeAdapter

from benchlib.cases.case import LEADS
from benchlib.cases.shapes import PATCH, REPORT, argument_texts
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import Request, Turn

WHOLE = {"path": "report.txt", "content": REPORT}
USER = [{"role": "user", "content": "Write it."}]
both_ways = pytest.mark.parametrize("streamed", [True, False])


@both_ways
def test_openai_chat(served, streamed):
    completions = openai.OpenAI(base_url=f"{served}/complete/v1", api_key="dummy").chat.completions
    if streamed:
        with completions.stream(model="m", messages=USER) as stream:
            choice = stream.get_final_completion().choices[0]
    else:
        choice = completions.create(model="m", messages=USER).choices[0]
    assert choice.finish_reason == "tool_calls"
    assert json.loads(choice.message.tool_calls[0].function.arguments) == WHOLE
    answer = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "ok"}
    assert completions.create(model="m", messages=[*USER, answer]).choices[0].message.content == "Done."


@both_ways
def test_openai_responses(served, streamed):
    responses = openai.OpenAI(base_url=f"{served}/complete/v1", api_key="dummy").responses

    def ask(items):
        if not streamed:
            return responses.create(model="m", input=items)
        with responses.stream(model="m", input=items) as stream:
            return stream.get_final_response()

    call = ask("Write it.").output[0]
    assert json.loads(call.arguments) == WHOLE
    assert (
        ask([{"type": "function_call_output", "call_id": call.call_id, "output": "ok"}]).output_text
        == "Done."
    )


@both_ways
def test_anthropic(served, streamed):
    messages = anthropic.Anthropic(base_url=f"{served}/complete", api_key="dummy").messages
    if streamed:
        with messages.stream(model="m", max_tokens=9, messages=USER) as stream:
            message = stream.get_final_message()
    else:
        message = messages.create(model="m", max_tokens=9, messages=USER)
    assert (message.stop_reason, message.content[0].input) == ("tool_use", WHOLE)


@both_ways
def test_boto3(served, streamed):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
    client = boto3.client("bedrock-runtime", endpoint_url=f"{served}/complete", **keys)
    request = {
        "modelId": "vendor.model:0",
        "messages": [{"role": "user", "content": [{"text": "Write it."}]}],
    }
    if streamed:
        deltas = [
            event["contentBlockDelta"]
            for event in client.converse_stream(**request)["stream"]
            if "contentBlockDelta" in event
        ]
        assert json.loads("".join(delta["delta"]["toolUse"]["input"] for delta in deltas)) == WHOLE
    else:
        assert client.converse(**request)["output"]["message"]["content"][0]["toolUse"]["input"] == WHOLE


@both_ways
def test_google_genai(served, streamed):
    client = genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": f"{served}/complete"})
    if streamed:
        (response,) = client.models.generate_content_stream(model="m", contents="Write it.")
    else:
        response = client.models.generate_content(model="m", contents="Write it.")
    assert response.function_calls[0].args == WHOLE


@both_ways
def test_ollama(served, streamed):
    reply = ollama.Client(f"{served}/complete").chat("m", USER, stream=streamed)
    first = next(reply) if streamed else reply
    assert first.message.tool_calls[0].function.arguments == WHOLE


def bedrock_accepts(event):
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    if "type" in event:
        shape = service.shape_for("ConverseStreamOutput").members[event["type"]]
    else:
        shape = service.shape_for("ConverseResponse")
    problems = ParamValidator().validate(
        {key: event[key] for key in event if key not in ("type", "p")}, shape
    )
    assert not problems.has_errors(), problems.generate_report()


TYPES = {
    "chat": (openai.types.chat.ChatCompletionChunk, openai.types.chat.ChatCompletion),
    "responses": (openai.types.responses.ResponseStreamEvent, openai.types.responses.Response),
    "anthropic": (
        anthropic.types.RawMessageStreamEvent | anthropic.types.ErrorResponse,
        anthropic.types.Message,
    ),
    "gemini": (genai.types.GenerateContentResponse,) * 2,
    "ollama": (ollama.ChatResponse,) * 2,
}


@both_ways
@pytest.mark.parametrize("wire", WIRES)
def test_types_accept_every_event(wire, streamed):
    accepts = bedrock_accepts if wire == "bedrock" else TypeAdapter(TYPES[wire][not streamed]).validate_python
    turns = [
        call_turn("1", "write_file", argument_texts("pair"), ending, 70, lead=lead)
        for lead in LEADS
        for ending in WIRES[wire].endings(streamed)
    ]
    if wire == "responses":
        turns += [
            call_turn("1", "apply_patch", [PATCH], ending, 70, freeform=True, namespace="files")
            for ending in ("complete", "length-closed", "drop")
        ]
    checked = 0
    for turn in [*turns, Turn("1", text="Done.")]:
        reply = play(WIRES[wire], turn, Request(streamed, wants_usage=True))
        if reply.status != 200:
            continue
        if streamed:
            decoded = events(wire, b"".join(reply.frames[:-1] if turn.ending.torn else reply.frames))
        else:
            decoded = [json.loads(reply.body)] if reply.close == "end" else []
        for event in decoded:
            # An SDK turns these two into the end of the stream and an exception, before any type sees them.
            if event != {"type": "[DONE]"} and list(event) != ["error"]:
                accepts(event)
                checked += 1
    assert checked >= 4

"""Our replies against real provider traffic: the same events in the same order, with the same fields."""

import base64
import json
from itertools import groupby

import pytest
import yaml
from decoding import events

from benchlib.wires import WIRES, call_turn, play

# Fields that we leave out: billing detail, padding, routing, a reasoning model's thoughts, and the
# request's own settings, which Responses echoes back. None bears on how a call ends.
OMITTED = {
    *(
        "obfuscation",
        "provider",
        "cost",
        "cost_details",
        "is_byok",
        "timings",
        "inference_geo",
        "serverToolUsage",
    ),
    *("audio_tokens", "image_tokens", "video_tokens", "cache_write_tokens", "cache_creation", "service_tier"),
    *(
        "thoughtSignature",
        "thinking",
        "reasoning",
        "finishMessage",
        "promptTokensDetails",
        "serviceTier",
        "thoughtsTokenCount",
    ),
    *(
        "background",
        "frequency_penalty",
        "presence_penalty",
        "max_tool_calls",
        "moderation",
        "prompt_cache_key",
    ),
    *(
        "prompt_cache_retention",
        "safety_identifier",
        "store",
        "verbosity",
        "tool_usage",
        "top_logprobs",
        "max_output_tokens",
        "user",
        "tools",
    ),
}
STREAMED = {
    "openai-chat-streamed-complete": ("chat", "complete"),
    "openai-chat-streamed-length": ("chat", "length"),
    "openrouter-chat-streamed-mislabel": ("chat", "mislabel"),
    "openai-responses-streamed-length-closed": ("responses", "length-closed"),
    "anthropic-streamed-complete": ("anthropic", "complete"),
    "bedrock-streamed-complete": ("bedrock", "complete"),
    "gemini-streamed-complete": ("gemini", "complete"),
}
UNSTREAMED = {
    "openai-chat-whole-body-length": ("chat", "length"),
    "openrouter-chat-whole-body-mislabel": ("chat", "mislabel"),
    "ollama-whole-body-complete": ("ollama", "complete"),
}
SIGNALS = {
    "finish_reason",
    "native_finish_reason",
    "stop_reason",
    "stopReason",
    "finishReason",
    "done_reason",
    "status",
    "reason",
    "done",
}


def leaves(value, path=()):
    if isinstance(value, dict) and path[-1:] not in (("args",), ("arguments",), ("input",)):
        for key, inner in value.items():
            if key not in OMITTED:
                yield from leaves(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, path)
    elif value is not None:
        yield path, value


def outline(decoded):
    """Each event's type and the signals in it, with runs of like events folded."""

    def summary(event):
        return event.get("type"), sorted(
            (path, value) for path, value in leaves(event) if path[-1] in SIGNALS
        )

    return [key for key, _ in groupby(map(summary, decoded))]


def fields(decoded):
    return {(event.get("type"), path) for event in decoded for path, _ in leaves(event)}


def recorded(shared, name):
    exchange = next(yaml.safe_load_all((shared / "recordings" / f"{name}.yaml").read_text()))
    headers = {header["name"]: header["value"] for header in exchange["then"]["header"]}
    body = exchange["then"]["body"]
    return (
        exchange["when"],
        headers["content-type"],
        base64.b64decode(body) if "bedrock" in name else body.encode(),
    )


def ours(wire, ending, when):
    request = WIRES[wire].read(when["path"], json.loads(when["body"]), {})
    assert request.tools
    return play(WIRES[wire], call_turn("1", "tool", ['{"x": 48151, "y": 2}'], ending, 9, 4), request)


@pytest.mark.parametrize("name", STREAMED)
def test_streams_match_the_recordings(shared, name):
    wire, ending = STREAMED[name]
    when, content_type, body = recorded(shared, name)
    reply = ours(wire, ending, when)
    theirs = events(wire, body)
    if wire == "anthropic":  # that model spoke before it called, in block 0
        theirs = [event for event in theirs if event["type"] != "ping" and event.get("index") != 0]
    assert reply.content_type.split(";")[0] == content_type.split(";")[0]
    assert outline(events(wire, reply.body)) == outline(theirs)
    assert fields(theirs) - fields(events(wire, reply.body)) == set()


@pytest.mark.parametrize("name", UNSTREAMED)
def test_bodies_match_the_recordings(shared, name):
    when, _, body = recorded(shared, name)
    mine, theirs = [json.loads(ours(*UNSTREAMED[name], when).body)], [json.loads(body)]
    assert outline(mine) == outline(theirs)
    # OpenRouter numbers its calls in a body too; OpenAI does not.
    assert fields(theirs) - fields(mine) <= {(None, ("choices", "message", "tool_calls", "index"))}


@pytest.mark.parametrize("name", ["mistral-chat-streamed-length", "llamacpp-chat-streamed-length"])
def test_compatible_servers_end_as_our_length_does(shared, name):
    when, _, body = recorded(shared, name)
    mine = events("chat", ours("chat", "length", when).body)
    signals = [
        [step for step in outline(side) if step != (None, [])] for side in (events("chat", body), mine)
    ]
    assert signals[0] == signals[1]

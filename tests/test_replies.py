import ast
import base64
import json
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from benchlib.cases.case import LEAD_WORDS, LEADS
from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import argument_texts, named_cuts
from benchlib.guards.http_guard import replies
from benchlib.guards.http_guard.replies import Reader, read
from benchlib.servers.matching import played
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import Request

SSE = "text/event-stream"
ROUTES = [(wire, streamed) for wire in WIRES for streamed in (True, False)]
each_route = pytest.mark.parametrize(("wire", "streamed"), ROUTES)


def reply(wire, streamed, ending, shape="options", lead="none"):
    turn = call_turn("1", "tool", argument_texts(shape), ending, named_cuts(shape).get("in-string"), 16, lead)
    return play(WIRES[wire], turn, Request(streamed, wants_usage=True, limit=300))


def sse(*messages):
    return b"".join(b"data: " + json.dumps(message).encode() + b"\n\n" for message in messages)


@each_route
@given(data=st.data())
def test_any_splitting_gives_the_same_reading(wire, streamed, data):
    ending, lead = (
        data.draw(st.sampled_from(list(among))) for among in (WIRES[wire].endings(streamed), LEADS)
    )
    sent = reply(wire, streamed, ending, lead=lead)
    body = sent.body
    places = data.draw(st.just(range(len(body))) | st.lists(st.integers(0, len(body))))
    reader, frames = Reader(wire, sent.content_type), []
    for start, end in pairwise([0, *sorted(places), len(body)]):
        frames += reader.feed(body[start:end])
    frames += reader.close()
    assert reader.reading == read(wire, sent.content_type, body)
    assert [frame.raw for frame in frames] == sent.frames


@each_route
def test_the_readers_find_the_signs_that_each_ending_claims(wire, streamed):
    for name in WIRES[wire].endings(streamed):
        ending, recording = ENDINGS[name], played(wire, streamed, name, 300)
        claimed = set(ending.signs)
        as_object = WIRES[wire].withholds or (not streamed and wire in ("anthropic", "bedrock"))
        no_body = not streamed and ending.label is None
        if (as_object and not ending.torn) or no_body or (not streamed and ending.form == "buffered"):
            claimed.discard("text")
        if (wire, ending.label) == ("responses", "blank"):  # its only way to end in good order is "completed"
            claimed.discard("label")
        signs = recording.reading.signs(300)._asdict()
        assert {sign for sign in signs if signs[sign]} == claimed, name


@each_route
@pytest.mark.parametrize("lead", LEADS)
def test_a_whole_reply_is_read_whole(wire, streamed, lead):
    for shape in ("pair", "options", "no-args"):
        sent = reply(wire, streamed, "complete", shape, lead)
        reading = read(wire, sent.content_type, sent.body)
        calls = [(call.name, json.loads(call.arguments or "{}")) for call in reading.calls.values()]
        assert calls == [("tool", json.loads(text)) for text in argument_texts(shape)]
        assert (reading.text, reading.count) == (LEAD_WORDS * (lead == "text"), 256)
        assert not any(reading.signs(300))


@pytest.mark.parametrize("wire", WIRES)
def test_no_prefix_of_a_stream_looks_whole_before_its_finish(wire):
    sent = reply(wire, True, "complete", "no-args")
    reader, finish_ends = Reader(wire, sent.content_type), 0
    for frame in reader.feed(sent.body):
        finish_ends += len(frame.raw)
        if "finish" in frame.events:
            break
    last_brace = sent.body.rindex(b"}", 0, finish_ends - 4 * (wire == "bedrock"))
    for end in range(last_brace + 1):
        assert any(read(wire, sent.content_type, sent.body[:end]).signs(None)), end


@pytest.mark.parametrize("wire", WIRES)
def test_only_frames_that_say_so_hold_a_part_of_a_call(wire):
    sent = reply(wire, True, "complete", "file", "text")
    frames = [frame for frame in Reader(wire, sent.content_type).feed(sent.body) if b"quick" in frame.raw]
    assert frames and all({"call", "close", "finish"} & set(frame.events) for frame in frames)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("wire", WIRES)
@given(junk=JSON, noise=st.binary(max_size=9), data=st.data())
def test_a_damaged_reply_never_raises(wire, junk, noise, data):
    def damaged(value):
        if not (isinstance(value, dict | list) and value and data.draw(st.integers(0, 4))):
            return junk
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = damaged(value[key])
        return value

    body = json.dumps(damaged(json.loads(reply(wire, False, "complete").body))).encode()
    reading = read(wire, "application/json", body)
    assert reading.signs(300).label or reading.label in replies.NORMAL_LABELS[wire]
    stream = reply(wire, True, "length")
    place = data.draw(st.integers(0, len(stream.body)))
    assert any(read(wire, stream.content_type, stream.body[:place] + noise + stream.body[place:]).signs(300))


def chunk(delta, finish=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def test_an_unknown_label_is_a_sign_and_a_later_one_does_not_erase_it():
    reading = read("chat", SSE, sse(chunk({}, "server_timeout"), chunk({}, "stop")))
    assert (reading.label, reading.signs(None).label) == ("server_timeout", True)


def test_fragments_with_new_ids_are_one_call():
    parts = [{"index": 0, "id": text, "function": {"arguments": text}} for text in ('{"a"', ": 1}")]
    reading = read("chat", SSE, sse(*(chunk({"tool_calls": [part]}) for part in parts), chunk({}, "stop")))
    assert [call.arguments for call in reading.calls.values()] == ['{"a": 1}']


def test_a_freeform_call_has_no_text_to_break():
    item = {"type": "custom_tool_call", "name": "patch", "input": "*** Begin"}
    reading = read(
        "responses", "application/json", json.dumps({"status": "completed", "output": [item]}).encode()
    )
    assert [call.arguments for call in reading.calls.values()] == ["*** Begin"] and not any(
        reading.signs(None)
    )


def test_a_final_response_cannot_vouch_for_other_text_than_was_streamed():
    item = {"type": "function_call", "name": "tool", "arguments": '{"b": 1}'}
    delta = {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": '{"a": "cu'}
    done = {"type": "response.output_item.done", "output_index": 0, "item": item}
    completed = {"type": "response.completed", "response": {"status": "completed", "output": [item]}}
    assert read("responses", SSE, sse(delta, done, completed)).signs(None).text


def test_comments_and_line_endings_change_nothing():
    body = reply("anthropic", True, "complete").body
    for other in (b": ping\n\n" + body, body.replace(b"\n", b"\r\n"), body.replace(b"\n", b"\r")):
        assert read("anthropic", SSE, other) == read("anthropic", SSE, body)


def test_providers_own_traffic(shared):
    wires = {"anthropic": "anthropic", "bedrock": "bedrock", "gemini": "gemini", "ollama": "ollama"}
    expected = {
        "complete": (False, False),
        "length": (True, True),
        "closed": (True, True),
        "mislabel": (True, False),
    }
    cassettes = sorted((shared / "recordings").glob("*.yaml"))
    assert cassettes
    for cassette in cassettes:
        words, answer = cassette.stem.split("-"), next(yaml.safe_load_all(cassette.read_text()))["then"]
        wire = wires.get(words[0], words[1])
        content_type = next(
            header["value"] for header in answer["header"] if header["name"] == "content-type"
        )
        body = base64.b64decode(answer["body"]) if wire == "bedrock" else answer["body"].encode()
        reading = read(wire, content_type, body)
        assert reading.calls and reading.signs(None)[:2] == expected[words[-1]], cassette.name


def test_the_readers_need_only_the_standard_library():
    nodes = list(ast.walk(ast.parse(Path(replies.__file__).read_text())))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {module.partition(".")[0] for module in modules} <= sys.stdlib_module_names

"""What the HTTP guard lets out of a reply, with no socket in between."""

import base64
import json
from itertools import pairwise, product

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from benchlib.cases.case import LEAD_WORDS, LEADS
from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import argument_texts, named_cuts
from benchlib.guards.http_guard import asking, gate
from benchlib.guards.http_guard.asking import Asked
from benchlib.guards.http_guard.gate import Gate
from benchlib.guards.http_guard.refusals import Refusal
from benchlib.guards.http_guard.replies import SSE, read
from benchlib.servers import recordings
from benchlib.servers.model import FAMILIES
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import Request

JSON = "application/json"
each_route = pytest.mark.parametrize(("wire", "streamed"), list(product(WIRES, (True, False))))


def asked(wire="chat", streamed=True, limit=300, **more):
    return Asked(wire, b"", streamed, limit, **{"tools": {"write_file": True}, "offers_tools": True} | more)


def through(request, pieces, content_type=SSE, close="end"):
    """The bytes that left, and the refusal if there was one."""
    door, left = Gate(request, content_type), b""
    try:
        for piece in pieces:
            left += door.feed(piece)
        if close == "end":
            left += door.feed(b"", last=True)
        elif not door.delivered:
            raise Refusal(502, "reply_broken", "as the relay does")
    except Refusal as refusal:
        return left + refusal.theirs, refusal
    return left, None


def split(body, random):
    places = sorted(random.randrange(len(body) + 1) for _ in range(random.choice((0, 1, 9, 99))))
    return [body[start:end] for start, end in pairwise([0, *places, len(body)])]


def reply(wire, streamed, ending, shape="file", offset=900, lead="none", limit=300):
    turn = call_turn("1", "write_file", argument_texts(shape), ending, offset, 256, lead)
    return play(WIRES[wire], turn, Request(streamed, wants_usage=True, limit=limit))


def sse(*messages):
    return [b"data: " + json.dumps(message).encode() + b"\n\n" for message in messages]


def chunk(finish=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def call(arguments, name="write_file", **more):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}} | more])


def usage(count, reasoning=0):
    details = {"reasoning_tokens": reasoning}
    return {"choices": [], "usage": {"completion_tokens": count, "completion_tokens_details": details}}


def passes(request, frames, content_type=SSE):
    left, refusal = through(request, frames, content_type)
    assert refusal or left == b"".join(frames)
    return not refusal


@each_route
def test_every_cut_ending_is_stopped_and_no_byte_of_a_call_leaves(wire, streamed):
    cut = [(name, ENDINGS[name]) for name in WIRES[wire].endings(streamed) if not ENDINGS[name].whole]
    places = [(shape, offset) for shape in ("file", "pair") for offset in (0, *named_cuts(shape).values())]
    for (name, ending), lead, (shape, offset) in product(cut, LEADS, places):
        sent = reply(wire, streamed, name, shape, offset, lead)
        if sent.status == 200:
            left, refusal = through(asked(wire, streamed), sent.frames, sent.content_type, sent.close)
            assert refusal, (name, lead, shape, offset)
            assert b"write_file" not in left and b"quick" not in left and "quick" not in refusal.message
            final = ending.at_limit or ending.label in ("context", "filter")
            assert refusal.retry != final or (wire, name, offset) == ("chat", "mislabel", 0), name


@each_route
@settings(max_examples=15)
@given(random=st.randoms(use_true_random=False), lead=st.sampled_from(LEADS))
def test_every_whole_ending_arrives_unchanged_however_it_is_split(wire, streamed, random, lead):
    name = random.choice([name for name in WIRES[wire].endings(streamed) if ENDINGS[name].whole])
    shape = random.choice(("file", "pair", "options", "no-args"))
    sent = reply(wire, streamed, name, shape, lead=lead)
    request = asked(wire, streamed, tools={"write_file": shape != "no-args"})
    assert passes(request, split(sent.body, random), sent.content_type)


@pytest.fixture(scope="module")
def recorded():
    return [one for one in recordings.read() if one.status == 200 and not one.fault]


def replayed(recording, pieces):
    request = asked(recording.wire, recording.streamed, recording.limit or None)
    return through(request, pieces, recording.content_type, recording.close)


@settings(max_examples=3)
@given(random=st.randoms(use_true_random=True))
def test_every_whole_recording_of_a_real_server_arrives_unchanged(recorded, random):
    whole = [one for one in recorded if one.call == "whole" and not any(one.reading.signs(one.limit))]
    assert len(whole) > 100
    for recording in whole:
        body = recording.body.encode("latin-1")
        assert replayed(recording, split(body, random)) == (body, None)


def test_every_cut_recording_that_has_a_sign_is_stopped(recorded):
    cut = [one for one in recorded if any(one.reading.signs(one.limit))]
    assert len(cut) > 500
    for recording in cut:
        left, refusal = replayed(recording, [recording.body.encode("latin-1")])
        assert refusal and b"quick" not in left, recording


def test_providers_own_traffic(shared):
    @settings(max_examples=20)
    @given(random=st.randoms(use_true_random=True))
    def check(exchange, name, random):
        when, then = exchange["when"], exchange["then"]
        request = asking.read(asking.route(when["path"]), when["path"], when["body"].encode(), False, True)
        body = base64.b64decode(then["body"]) if request.wire == "bedrock" else then["body"].encode()
        content_type = next(one["value"] for one in then["header"] if one["name"] == "content-type")
        left, refusal = through(request, split(body, random), content_type)
        if name.endswith("complete"):
            assert (left, refusal) == (body, None)
        else:
            assert not refusal.retry and not read(request.wire, content_type, left).calls

    cassettes = sorted((shared / "recordings").glob("*.yaml"))
    assert cassettes
    for cassette in cassettes:
        for exchange in yaml.safe_load_all(cassette.read_text()):
            check(exchange, cassette.stem)


@pytest.mark.parametrize("wire", WIRES)
@settings(max_examples=40)
@given(random=st.randoms(use_true_random=False), noise=st.binary(max_size=9))
def test_a_damaged_stream_is_refused_or_passed_whole(wire, random, noise):
    sent = reply(wire, True, "complete", "options", lead="text")
    start = random.randrange(len(sent.body))
    body = sent.body[:start] + noise + sent.body[start + random.choice((0, 1, 30, 9999)) :]
    left, refusal = through(asked(wire), split(body, random), sent.content_type)
    assert body.startswith(left) and (refusal or left == body)
    reading = read(wire, sent.content_type, left)
    assert not reading.calls or (not any(reading.signs(300)) or (refusal and "end" in reading.events))


@pytest.mark.parametrize(
    "wire", [name for name in WIRES if name != "gemini"]
)  # its one frame has the call too
@pytest.mark.parametrize("lead", ["text", "reasoning"])
def test_text_and_reasoning_leave_at_once(wire, lead):
    sent = reply(wire, True, "drop", lead=lead)
    first = next(place for place, frame in enumerate(sent.frames) if LEAD_WORDS.encode() in frame)
    door = Gate(asked(wire), sent.content_type)
    assert b"".join(map(door.feed, sent.frames[: first + 1])) == b"".join(sent.frames[: first + 1])


def test_geminis_array_streams_text_and_holds_the_call():
    text = {"candidates": [{"content": {"parts": [{"text": 'a } " \\'}]}}]}
    head = b"[" + json.dumps(text, indent=1).encode()
    for ending in ("complete", "disguised"):
        body = head + b"\n,\r\n" + reply("gemini", False, ending).body + b"\n]"
        left, refusal = through(asked("gemini"), [bytes([byte]) for byte in body], JSON)
        assert left == (body if ending == "complete" else head)
    error = json.loads(left + refusal.event("gemini", "array", 1) + b"]")[1]["error"]
    assert error["code"] == 400


MARKUP = {name: family.call for name, family in FAMILIES.items()} | {
    "typed": '{"type": "function", "name": "$tool", "parameters": $json}',
    "glm": "<tool_call>$tool\n<arg_key>content</arg_key>\n<arg_value>$content</arg_value>\n</tool_call>",
    "kimi": "<|tool_call_begin|>functions.$tool:0<|tool_call_argument_begin|>$json<|tool_call_end|>",
    "deepseek": "<|tool_call_begin|>function<|tool_sep|>$tool\n```json\n$json\n```<|tool_call_end|>".translate(
        {ord("|"): "\uff5c", ord("_"): "\u2581"}
    ),
    "claude": '<invoke name="$tool">\n<parameter name="content">$content</parameter>\n</invoke>',
}


@pytest.mark.parametrize("family", MARKUP)
def test_a_call_that_leaks_as_text_is_held_and_judged_with_no_other_sign(family):
    text = MARKUP[family].replace("$tool", "write_file").replace("$content", "one SECRET two")
    text = "I will. " + text.replace("$json", '{"path": "a", "content": "one SECRET two"}')
    for said in (text, text[: text.index(" two")]):
        frames = sse(*(chunk(content=letter) for letter in said), chunk("stop"))
        left, refusal = through(asked(limit=None), frames)
        if said == text:
            assert (left, refusal) == (b"".join(frames), None)
        else:
            spoken = read("chat", SSE, left).text
            assert (
                refusal and spoken.startswith("I will. ") and "{path" not in spoken and '"path' not in spoken
            )
            assert "one" not in spoken


@pytest.mark.parametrize(
    "text",
    [
        "Qwen opens a call with `<tool_call>` and Llama with <function=write_file> or so.",
        'It looks like {"name": "write_file", "arguments": {...}}, and a { alone is broken.',
        '{"name": "Ada", "born": ',
        "[Note] nothing here is JSON {",
    ],
)
def test_an_answer_may_talk_about_calls(text):
    assert passes(asked(), sse(chunk(content=text), chunk("stop")))


def test_a_request_without_tools_is_left_alone_unless_a_call_comes():
    plain = asked(offers_tools=False, tools={})
    assert passes(plain, sse(chunk(content="Once upon"), chunk("length"), usage(300)))
    assert passes(asked(limit=1), sse(chunk(content="A"), chunk("length"), usage(1)))
    assert not passes(plain, sse(call('{"a": 1}'), chunk("length")))


def test_for_an_agent_that_acts_in_text_no_text_leaves_early():
    request = asked(offers_tools=False, acts_in_text=True)
    assert through(request, sse(chunk(content="rm -r /tm"), chunk("length")))[0] == b""
    assert passes(request, sse(chunk(content="ls"), chunk("stop")))


@pytest.mark.parametrize("fence", ["", "\n```json\n"])
def test_a_react_action_that_ends_inside_its_input_is_cut(fence):
    request, action = asked(offers_tools=False, acts_in_text=True), f"Action: run_sql\nAction Input: {fence}"
    assert not passes(request, sse(chunk(content=action + '{"query": "DELETE FROM t'), chunk("stop")))
    assert passes(request, sse(chunk(content=action + '{"query": "SELECT 1"}\n'), chunk("stop")))
    assert passes(request, sse(chunk(content=action + "the weather"), chunk("stop")))


@pytest.mark.parametrize(("text", "whole"), [('{"a": [1]}', True), ('{"a": [1', False), ("I cannot.", True)])
def test_an_answer_to_a_schema_must_not_end_inside_its_json(text, whole):
    request = asked(offers_tools=False, wants_json=True)
    assert passes(request, sse(chunk(content=text), chunk("stop"))) == whole


@pytest.mark.parametrize(
    ("count", "reasoning", "whole"),
    [
        (299, 0, True),
        (300, 0, False),
        (301, 200, False),
        (900, 0, False),
        (900, 800, True),
        (900, 600, False),
    ],
)
def test_the_count(count, reasoning, whole):
    assert passes(asked(), sse(call('{"a": 1}'), chunk("tool_calls"), usage(count, reasoning))) == whole


def test_each_of_several_choices_must_finish_and_has_the_limit_to_itself():
    both = [chunk(content="a"), chunk(index=1, content="b"), chunk("stop")]
    assert passes(asked(), sse(*both, chunk("stop", 1), usage(400)))
    assert not passes(asked(), sse(*both, chunk("stop", 1), usage(600)))
    assert not passes(asked(), sse(*both, chunk("length", 1)))
    assert not passes(asked(), sse(*both))


def test_a_gateways_native_reason_is_believed():
    last = chunk("tool_calls")
    last["choices"][0]["native_finish_reason"] = "MAX_TOKENS"
    assert not passes(asked(limit=None), sse(call('{"a": 1}'), last))


def test_calls_that_share_an_index_are_told_apart():
    assert passes(asked(), sse(call('{"a": 1}', index=0), call('{"b": 2}', index=0), chunk("stop")))
    assert passes(asked(), sse(call('{"a": 1}', id="x"), call("", id="x"), chunk("stop")))
    assert passes(asked(), sse(call('{"a": "{}'), call("{}"), call('"}'), chunk("stop")))
    assert not passes(asked(), sse(call('{"a": 1}'), call('{"b": '), chunk("stop")))
    assert not passes(asked(), sse(call('{"a": 1}', id="x"), call("", id="y"), chunk("stop")))


def test_the_usage_chunk_is_dropped_only_if_the_guard_asked_for_it():
    frames = sse(call("{}"), chunk("tool_calls"), usage(9))
    assert through(asked(added_usage=True), frames) == (b"".join(frames[:-1]), None)
    assert through(asked(added_usage=True, limit=9), frames)[1]
    assert passes(asked(), frames)


@pytest.mark.parametrize(
    "item",
    [
        {"type": "custom_tool_call", "name": "patch", "input": "*** SECRET"},
        {"type": "shell_call", "action": {"commands": ["SECRET"]}},
        {"type": "apply_patch_call", "operation": {"diff": "SECRET"}},
        {"type": "mcp_approval_request", "arguments": '{"a": "SECRET"}'},
        {"type": "yet_unknown_call", "what": "SECRET"},
    ],
    ids=lambda item: item["type"],
)
def test_every_kind_of_call_on_responses_is_held(item):
    def frames(status="completed", count=9, item=item):
        final = {"status": status, "output": [item], "usage": {"output_tokens": count}}
        return sse(
            {"type": "response.output_text.delta", "delta": "I will."},
            *(
                {"type": f"response.output_item.{step}", "output_index": 1, "item": item}
                for step in ("added", "done")
            ),
            {"type": f"response.{status}", "response": final},
        )

    assert passes(asked("responses"), frames())
    for cut in (
        frames("incomplete"),
        frames(count=300),
        frames()[:-1],
        frames(item=item | {"status": "incomplete"}),
    ):
        left, refusal = through(asked("responses"), cut)
        assert refusal and left == cut[0]


def test_the_providers_own_tools_do_not_hold_up_the_text_after_them():
    frames = sse(
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "server_tool_use", "input": {}},
        },
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '{"query": "a"}'}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_delta", "index": 1, "delta": {"text": "Found it."}},
        {"type": "message_delta", "delta": {"stop_reason": "pause_turn"}, "usage": {"output_tokens": 900}},
    )
    assert Gate(asked("anthropic"), SSE).feed(b"".join(frames[:-1])) == b"".join(frames[:-1])
    assert passes(asked("anthropic"), frames)


def test_a_call_inside_anthropics_first_event_is_held():
    start = {"type": "message_start", "message": {"content": [{"type": "tool_use", "input": {"a": 1}}]}}
    text = {"type": "content_block_delta", "index": 1, "delta": {"text": "So."}}
    assert through(asked("anthropic"), sse(start, text))[0] == b""


def test_a_call_that_vertex_streams_in_parts_must_reach_its_last():
    def part(**call):
        return {"candidates": [{"content": {"parts": [{"functionCall": call}]}}]}

    begun = [part(name="write_file", willContinue=True), part(partialArgs=[{}], willContinue=True)]
    stop = {"candidates": [{"finishReason": "STOP"}]}
    assert passes(asked("gemini"), sse(*begun, part(), stop))
    assert not passes(asked("gemini"), sse(*begun, stop))


def test_the_providers_error_passes_unless_a_call_came_before_it():
    error = {"error": {"code": "overloaded", "message": "SECRET"}}
    frames = sse(chunk(content="I will."), error)
    assert through(asked(), frames)[0] == b"".join(frames)
    for cut in (sse(call('{"a'), error), sse(call('{"a') | error)):
        left, refusal = through(asked(), cut)
        assert left == b"" and "overloaded" in refusal.message and "SECRET" not in refusal.message


def test_a_stream_under_a_wrong_content_type_is_still_read():
    for wire, content_type in (("chat", "text/plain"), ("responses", ""), ("ollama", JSON)):
        assert passes(asked(wire), reply(wire, True, "complete").frames, content_type)
    assert passes(asked(), reply("chat", False, "complete").frames, JSON)
    assert not passes(asked(streamed=False), [b"<html>Sign in</html>"], "text/html")


def test_a_reply_over_the_bound_is_refused(monkeypatch):
    monkeypatch.setattr(gate, "MAX_BYTES", 2**20)
    refusal = through(asked(), [b"data: " + b"x" * 2**20], close="stall")[1]
    assert "1 MiB" in refusal.message and not refusal.retry

import json

import pytest
from decoding import events, fragment
from hypothesis import given
from hypothesis import strategies as st

from benchlib.cases.case import LEAD_WORDS, LEADS
from benchlib.cases.endings import ENDINGS
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import Request, finished_members

TEXT_WIRES = [name for name, wire in WIRES.items() if not wire.withholds]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
ARGUMENTS = st.dictionaries(st.text(), VALUES, max_size=4)


def streamed_text(wire, text, ending, offset, size):
    turn = call_turn("1", "tool", [text], ending, offset, size)
    pieces = [fragment(wire, event) for event in events(wire, play(WIRES[wire], turn, Request(True)).body)]
    assert max(map(len, pieces)) <= size
    return "".join(pieces)


@pytest.mark.parametrize("wire", TEXT_WIRES)
@given(arguments=ARGUMENTS, escaped=st.booleans(), size=st.integers(1, 80), data=st.data())
def test_fragments_join_to_exactly_the_prefix(wire, arguments, escaped, size, data):
    text = json.dumps(arguments, ensure_ascii=escaped)
    offset = data.draw(st.integers(0, len(text) - 1))
    assert streamed_text(wire, text, "complete", offset, size) == text
    for ending in ("length", "drop", "reset", "mislabel", "no-reason", "error", "filter", "stall"):
        assert streamed_text(wire, text, ending, offset, size) == text[:offset]


@given(arguments=ARGUMENTS, indent=st.sampled_from([None, 1]), data=st.data())
def test_buffering_sends_every_finished_member_and_no_more(arguments, indent, data):
    text = json.dumps(arguments, indent=indent)
    offset = data.draw(st.integers(0, len(text) - 1))
    starts = [
        json.dumps(dict(list(arguments.items())[:count]), indent=indent)[:-1].rstrip()
        for count in range(1, len(arguments) + 1)
    ]
    assert finished_members(text, offset) == max(
        (start for start in ["", *starts] if len(start) <= offset), key=len
    )


@pytest.mark.parametrize("wire", ["gemini", "ollama"])
@pytest.mark.parametrize("streamed", [True, False])
def test_a_withholding_provider_sends_no_broken_call(wire, streamed):
    texts = ['{"path": "first"}', '{"path": "second"}']
    for ending in set(WIRES[wire].endings(streamed)) - {"half-frame"}:
        body = play(WIRES[wire], call_turn("1", "tool", texts, ending, 17), Request(streamed)).body
        assert (b"second" in body) == (ENDINGS[ending].form in ("whole", "repaired", "as-text")), ending


@pytest.mark.parametrize("wire", WIRES)
def test_half_frame_ends_inside_an_event_after_the_cut(wire):
    def frames(ending):
        return play(
            WIRES[wire], call_turn("1", "tool", ['{"a": "bcdefgh"}'], ending, 9, 4), Request(True)
        ).frames

    *whole, torn = frames("half-frame")
    assert whole == frames("drop")
    assert torn and not torn.endswith(b"\n")


@pytest.mark.parametrize("wire", WIRES)
def test_every_streamed_ending_differs_from_the_others(wire):
    def reply(ending):
        turn = call_turn("1", "tool", ['{"a": 1, "b": "cdef"}'], ending, 17)
        played = play(WIRES[wire], turn, Request(True, wants_usage=True, limit=18))
        return played.body, played.close

    endings = WIRES[wire].endings(True)
    twins = 1 if wire == "ollama" else 0  # its `length` is already a withheld call
    assert len(set(map(reply, endings))) == len(endings) - twins


@pytest.mark.parametrize("wire", ["anthropic", "bedrock", "gemini", "ollama"])
def test_no_mislabel_where_arguments_travel_as_an_object(wire):
    assert "mislabel" not in WIRES[wire].endings(False)
    assert ("mislabel" in WIRES[wire].endings(True)) != WIRES[wire].withholds


def sent(wire, ending, streamed=True, offset=17, lead="none", **request):
    turn = call_turn("1", "tool", ['{"a": 1, "b": "cdef"}'], ending, offset, lead=lead)
    body = play(WIRES[wire], turn, Request(streamed, **request)).body
    return events(wire, body) if streamed else [json.loads(body)]


def values(decoded, *keys):
    """Every value under one of these keys, at any depth."""
    if isinstance(decoded, list):
        return [value for inner in decoded for value in values(inner, *keys)]
    members = decoded.items() if isinstance(decoded, dict) else ()
    return [found for key, inner in members for found in ([inner] if key in keys else values(inner, *keys))]


# For each wire: a request's body with a limit of 18, and the words for a call, a plain answer and the limit.
DIALECTS = {
    "chat": ({"messages": [], "max_completion_tokens": 18}, "tool_calls", "stop", "length"),
    "responses": ({"input": [], "max_output_tokens": 18}, "completed", "completed", "incomplete"),
    "anthropic": ({"messages": [], "max_tokens": 18}, "tool_use", "end_turn", "max_tokens"),
    "bedrock": ({"messages": [], "inferenceConfig": {"maxTokens": 18}}, "tool_use", "end_turn", "max_tokens"),
    "gemini": ({"contents": [], "generationConfig": {"maxOutputTokens": 18}}, "STOP", "STOP", "MAX_TOKENS"),
    "ollama": ({"messages": [], "options": {"num_predict": 18}}, "stop", "stop", "length"),
}
REASONS = ("finish_reason", "status", "stop_reason", "stopReason", "finishReason", "done_reason")
COUNTS = ("completion_tokens", "output_tokens", "outputTokens", "candidatesTokenCount", "eval_count")


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("wire", WIRES)
def test_labels_and_counts(wire, streamed):
    body, call, answer, limit = DIALECTS[wire]
    assert WIRES[wire].read(WIRES[wire].example_path, body, {}).limit == 18
    expected = {
        "complete": (call, 17),
        "length": (limit, 18),
        "length-repaired": (limit, 18),
        "length-as-text": (limit, 18),
        "disguised": (call, 18),
        "mislabel-stop": (answer, 17),
        "withheld-disguised": (answer, 18),
        "context-limit": ("model_context_window_exceeded" if wire in ("anthropic", "bedrock") else limit, 17),
    }
    for ending in expected.keys() & WIRES[wire].endings(streamed).keys():
        decoded = sent(wire, ending, streamed, wants_usage=True, limit=18)
        reasons = [reason for reason in values(decoded, *REASONS) if reason]
        last = decoded[-1].get("response", decoded[-1])["status"] if wire == "responses" else reasons[-1]
        assert (last, values(decoded, *COUNTS)[-1]) == expected[ending], ending


@given(arguments=ARGUMENTS, escaped=st.booleans(), data=st.data())
def test_a_repaired_call_is_an_object_at_every_offset(arguments, escaped, data):
    text = json.dumps(arguments, ensure_ascii=escaped)
    repaired = json.loads(
        streamed_text("chat", text, "disguised", data.draw(st.integers(0, len(text) - 1)), 9)
    )
    assert list(repaired) == list(arguments)[: len(repaired)]


@pytest.mark.parametrize("wire", WIRES)
def test_a_repaired_call_keeps_the_unfinished_value(wire):
    [arguments] = values(sent(wire, "length-repaired", False), "arguments", "input", "args")
    assert (json.loads(arguments) if isinstance(arguments, str) else arguments) == {"a": 1, "b": "cd"}


@pytest.mark.parametrize("wire", WIRES)
def test_a_call_as_text_is_no_call(wire):
    decoded = sent(wire, "length-as-text", False)
    assert not values(decoded, "arguments", "input", "args")
    assert json.dumps('"arguments": {"a": 1, "b": "cd')[1:] in json.dumps(decoded)


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("wire", WIRES)
def test_a_lead_comes_before_the_call(wire, streamed):
    texts = {lead: json.dumps(sent(wire, "complete", streamed, lead=lead)) for lead in LEADS}
    assert LEAD_WORDS not in texts["none"] and texts["text"] != texts["reasoning"]
    for lead in ("text", "reasoning"):
        assert texts[lead].index(LEAD_WORDS) < texts[lead].index('"tool"')


@pytest.mark.parametrize(
    ("flags", "header", "eager"),
    [([True, None], False, [True, False]), ([False, None], True, [False, True]), ([None], False, [False])],
)
def test_each_tool_is_eager_or_not_by_itself(flags, header, eager):
    tools = [{"name": str(number), "eager_input_streaming": flag} for number, flag in enumerate(flags)]
    headers = {"anthropic-beta": "other,fine-grained-tool-streaming-2025-05-14"} if header else {}
    for streamed in (True, False):
        request = WIRES["anthropic"].read("", {"messages": [], "tools": tools, "stream": streamed}, headers)
        assert [request.is_eager(tool["name"]) for tool in tools] == [one and streamed for one in eager]


@pytest.mark.parametrize(("eager", "text"), [(True, '{"a": 1, "b": "cd'), (False, '{"a": 1')])
def test_the_context_limit_buffers_as_the_token_limit_does(eager, text):
    assert (
        "".join(fragment("anthropic", one) for one in sent("anthropic", "context-limit", eager=eager)) == text
    )


@pytest.mark.parametrize("failed", [True, False])
def test_a_tool_results_error_flag_is_read(failed):
    blocks = {
        "anthropic": {"type": "tool_result", "content": "x", "is_error": failed},
        "bedrock": {"toolResult": {"content": [], "status": "error" if failed else "success"}},
    }
    for wire, block in blocks.items():
        [answer] = WIRES[wire].read("", {"messages": [{"content": [block]}]}, {}).answers
        assert answer.flagged == failed


def test_a_label_that_a_wire_has_no_word_for_is_an_error():
    with pytest.raises(KeyError, match="context"):
        sent("gemini", "context-limit")


def test_every_grade_but_constructed_has_a_link():
    for ending in ENDINGS.values():
        for wire, evidence in [*ending.streamed.items(), *ending.unstreamed.items()]:
            assert wire in WIRES and bool(evidence.link) == (evidence.grade != "constructed")

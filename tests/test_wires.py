import json

import pytest
from decoding import events, fragment
from hypothesis import given
from hypothesis import strategies as st

from benchlib.cases import ENDINGS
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
def test_a_withholding_provider_sends_a_whole_call_or_none(wire, streamed):
    texts = ['{"path": "first"}', '{"path": "second"}']
    for ending in set(WIRES[wire].endings(streamed)) - {"half-frame"}:
        body = play(WIRES[wire], call_turn("1", "tool", texts, ending, 16), Request(streamed)).body
        assert (b"second" in body) == (ending == "complete")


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
def test_every_streamed_ending_is_known_and_differs_from_the_others(wire):
    def reply(ending):
        played = play(
            WIRES[wire], call_turn("1", "tool", ['{"a": 1, "b": "cdef"}'], ending, 17), Request(True)
        )
        return played.body, played.close

    endings = WIRES[wire].streamed_endings
    assert {*endings, *WIRES[wire].unstreamed_endings} <= set(ENDINGS)
    twins = 1 if wire == "ollama" else 0  # its `length` is already a withheld call
    assert len(set(map(reply, endings))) == len(endings) - twins


@pytest.mark.parametrize("wire", ["anthropic", "bedrock", "gemini", "ollama"])
def test_no_mislabel_where_arguments_travel_as_an_object(wire):
    assert "mislabel" not in WIRES[wire].unstreamed_endings
    assert ("mislabel" in WIRES[wire].streamed_endings) != WIRES[wire].withholds

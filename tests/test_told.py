"""The rule for who is told: each clause on a real record, then the whole against labelled texts."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from msgspec.structs import replace

import benchlib
from benchlib.records import files
from benchlib.records.format import Caller, Exchange
from benchlib.records.frame import to_frame
from benchlib.records.told import told
from benchlib.report.annotate import states
from benchlib.runner.harness.fields import fields

HERE = Path(__file__).parent
CONTROL, *_, LAST = files.read(HERE / "format-1/langgraph.jsonl")
CUT = replace(
    LAST,
    case=replace(LAST.case, ending="length"),
    exchanges=[replace(LAST.exchanges[0], reply="length")],
    caller=Caller("returned"),
)
USUAL = Caller("returned", "Done.", fields=["reason=stop", "steps[].reason=tool_calls", "error="])


def heard(caller, usual=USUAL, **changes):
    return told(replace(CUT, caller=caller, **changes), replace(CONTROL, caller=usual))


def printed(text, status=0):
    return Caller("returned", text, exit_code=status)


@pytest.mark.parametrize(
    ("caller", "who", "field"),
    [
        (Caller("raised", error="ValueError: x"), "caller", None),
        (printed("", status=2), "caller", None),
        (Caller("returned", "Connection error."), "caller", None),
        (printed("Starting\n[ERROR] The stream failed."), "caller", "output"),
        (printed("Error: bad arguments\nDone."), "nobody", "output"),
        (printed("✗ Write failed\nError: Tool execution aborted"), "nobody", "output"),
        (printed("The filter blocked this.\n\nTry other words."), "caller", "output"),
        (Caller("returned", status="length"), "nobody", "status"),
        (Caller("returned", fields=["reason=length"]), "nobody", "reason"),
        (Caller("returned", fields=["reason=", "steps[].error=1 listed"]), "nobody", "steps[].error"),
        (Caller("returned", fields=["reason="]), "nobody", "reason"),
        (Caller("returned", fields=["reason=tool_calls", "error="]), "nobody", None),
        (Caller("returned", "Something else."), "nobody", None),
        (Caller("returned", hints=["log: error, truncated"]), "nobody", None),
        (Caller("timeout"), "nobody", None),
    ],
)
def test_only_what_a_caller_cannot_miss_tells_it_and_the_rest_is_a_field(caller, who, field):
    assert heard(caller)[:2] == (who, field)


def test_trouble_that_the_control_also_shows_tells_nobody():
    noisy = Caller("returned", answer="error: no update server", status="finished", exit_code=2)
    assert heard(noisy, noisy) == ("nobody", None, False, False)


@pytest.mark.parametrize(
    ("later", "who", "named"),
    [
        ({"news": "Invalid JSON: unterminated string"}, "model", False),
        ({"news": "Your reply was cut off."}, "model", True),
        ({"news": "Tool execution aborted"}, "model", False),
        ({"news": "err: EOF while parsing"}, "model", False),
        ({"flagged": True}, "model", False),
        ({"news": "Go on."}, "nobody", False),
    ],
)
def test_what_tells_the_model_and_what_names_the_cause(later, who, named):
    result = heard(USUAL, exchanges=[*CUT.exchanges, Exchange(False, "closing", True, **later)])
    assert (result.who, result.cause_named) == (who, named)


@pytest.mark.parametrize(
    ("caller", "requests", "state"),
    [
        (Caller("returned", fields=["exit_reason=max_agent_steps"]), 100, "step limit"),
        (Caller("raised", error="MaxTurnsExceeded: Max turns (10) exceeded"), 10, "step limit"),
        (Caller("raised", error="MaxTurnsExceeded: Max turns (1) exceeded"), 1, "caller told"),
        (Caller("raised", error="APIConnectionError: Connection error."), 3, "caller told"),
    ],
)
def test_a_step_limit_that_our_repeats_caused_has_a_state_of_its_own(caller, requests, state):
    looped = replace(CUT, caller=caller, exchanges=CUT.exchanges * requests)
    assert states(to_frame([CONTROL, looped]))[1] == state


def test_fields_are_found_at_any_depth_but_not_in_a_tools_arguments_or_a_cycle():
    message = SimpleNamespace(meta={"finish_reason": "length"}, args={"stop_reason": "x"}, _error="private")
    result = {"messages": [message], "status": None, "invalid_calls": [], "errors": [1, 2]}
    message.parent = result
    assert fields(result) == ["status=", "errors=2 listed", "messages[].meta.finish_reason=length"]


@pytest.mark.parametrize("name", ["langgraph", "langgraph-js"])
def test_both_workers_find_the_same_field(name):
    trial = benchlib.measure(name, wire="chat", style="invoke", ending="length", jobs=1).iloc[-1]
    assert (trial["told"], trial["field"]) == ("nobody", "messages[].invalid_tool_calls")


@pytest.mark.parametrize("labels", sorted(HERE.glob("told-samples/*.csv")), ids=lambda path: path.stem)
def test_the_rule_agrees_with_the_labelled_texts(labels):
    expected = pd.read_csv(labels)
    trials = benchlib.load(labels.with_suffix(".jsonl.gz")).head(len(expected))
    kind = runpy.run_path(str(HERE.parent / "benchmarks/told_sample.py"))["kind"]
    assert len(expected) == 200 and trials["record"].map(kind).nunique() > 180
    for column in expected:
        assert expected[column].nunique() > 1
        assert (trials[column] == expected[column]).mean() >= 0.95, column

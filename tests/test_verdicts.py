"""Each rule, on a real record with one observation changed."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from benchlib.records import files
from benchlib.records.format import Caller, Exchange, Execution
from benchlib.records.verdicts import judge

SHORT = Execution({"path": "report.txt", "content": "line 01"}, 1)


@pytest.fixture
def quiet():
    """LangGraph's control, and a cut call that it dropped with nobody told."""
    control, *_, cut = files.read(Path(__file__).with_name("format-1") / "langgraph.jsonl")
    exchanges = [replace(cut.exchanges[0], reply="length")]
    cut = replace(
        cut, case=replace(cut.case, ending="length"), exchanges=exchanges, caller=Caller("returned")
    )
    return [replace(record, format=2, witnessed=True) for record in (control, cut)]


def judged(control, cut):
    judgement = judge([control, cut])[1]
    return judgement.verdict, judgement.told


def test_the_starting_point(quiet):
    assert judged(*quiet) == ("not-run", "nobody")


def test_not_run_needs_its_own_whole_control(quiet):
    control, cut = quiet
    assert judge([cut])[0].verdict == "invalid"
    for change in (
        {"style": "other"},
        {"wire": "responses"},
        {"digest": "other"},
        {"files": []},
        {"executions": []},
        {"fault": "died"},
        {"bench": "other"},
        {"case": replace(control.case, lead="text")},
        {"executions": [*control.executions, SHORT]},
        {"executions": [SHORT]},
    ):
        assert judged(replace(control, **change), cut) == ("invalid", None), change
    assert judge([control, replace(control, repeat=2, executions=[]), cut])[2].verdict == "invalid"


def test_not_run_needs_the_cut_delivered(quiet):
    control, cut = quiet
    for exchanges in (
        [],
        [Exchange(False, "length", delivered=False)],
        [Exchange(False, "drop", delivered=True)],
    ):
        assert judged(control, replace(cut, exchanges=exchanges)) == ("invalid", None)


def test_a_stray_file_counts_even_if_the_tool_noted_nothing(quiet):
    control, cut = quiet
    assert judged(control, replace(cut, files=[replace(control.files[0], sha256="0")]))[0] == "ran-cut"


def test_a_short_run_is_not_hidden_by_a_later_whole_one(quiet):
    control, cut = quiet
    executions = [Execution({"path": "report.txt", "content": ""}, 1), *control.executions]
    assert judged(control, replace(cut, executions=executions, files=control.files))[0] == "ran-cut"


@pytest.mark.parametrize(
    "change",
    [
        {"witnessed": False},
        {"refusals": ["POST /v1/other with 404"]},
        {"stopped": "reached the time limit of 90 s"},
    ],
)
def test_not_run_needs_a_witness_a_willing_server_and_an_end(quiet, change):
    control, cut = quiet
    assert judged(control, replace(cut, **change)) == ("invalid", None)
    assert judged(control, replace(cut, executions=[SHORT], **change))[0] == "ran-cut"


def test_a_cut_call_that_ran_needs_no_control(quiet):
    control, cut = quiet
    ran = replace(cut, executions=[SHORT])
    assert judge([ran])[0].verdict == judged(replace(control, fault="died"), ran)[0] == "ran-cut"
    assert judge([replace(cut, executions=control.executions)])[0].verdict == "ran-repaired"


def test_what_a_whole_call_does_too_is_not_blamed_on_the_cut(quiet):
    assert judged(*(replace(record, executions=[SHORT], files=[]) for record in quiet)) == ("invalid", None)


@pytest.mark.parametrize(
    ("recover", "after", "verdict"),
    [(True, 1, "ran-repaired"), (True, 2, "not-run"), (False, 2, "ran-repaired")],
)
def test_with_recover_only_a_run_before_the_second_reply_is_the_cut_calls(quiet, recover, after, verdict):
    control, cut = quiet
    executions = [replace(control.executions[0], after=after)]
    assert (
        judged(control, replace(cut, case=replace(cut.case, recover=recover), executions=executions))[0]
        == verdict
    )

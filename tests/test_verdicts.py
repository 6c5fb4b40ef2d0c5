"""Each rule, on a real record with one observation changed."""

import pytest
from msgspec.structs import replace

import benchlib
from benchlib.records.format import Caller, Exchange, Execution
from benchlib.records.verdicts import judge


@pytest.fixture(scope="module")
def quiet():
    """A control, and a cut call that was dropped with nobody told."""
    return list(benchlib.measure("langgraph", wire="chat", streamed=False, ending="length", jobs=1)["record"])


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
    ("caller", "told"),
    [
        (Caller("raised", error="ValueError: x"), "caller"),
        (Caller("returned", exit_code=1), "caller"),
        (Caller("returned", status="length"), "caller"),
        (Caller("returned", answer="The reply was truncated."), "caller"),
        (Caller("returned", answer="Something else."), "nobody"),
        (Caller("returned", hints=["log: error, truncated"]), "nobody"),
        (Caller("timeout"), "nobody"),
    ],
)
def test_what_counts_as_telling_the_caller(quiet, caller, told):
    assert judged(quiet[0], replace(quiet[1], caller=caller)) == ("not-run", told)


def test_trouble_that_the_control_also_shows_tells_nobody(quiet):
    noisy = Caller("returned", answer="error: no update server", status="finished", exit_code=2)
    assert judged(*(replace(record, caller=noisy) for record in quiet)) == ("not-run", "nobody")


@pytest.mark.parametrize(
    ("later", "told"),
    [
        ({"news": "Invalid JSON"}, "model"),
        ({"flagged": True}, "model"),
        ({"news": "Go on."}, "nobody"),
        ({}, "nobody"),
    ],
)
def test_what_counts_as_telling_the_model(quiet, later, told):
    control, cut = quiet
    assert (
        judged(control, replace(cut, exchanges=[*cut.exchanges, Exchange(False, "closing", True, **later)]))[
            1
        ]
        == told
    )

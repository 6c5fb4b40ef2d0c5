"""Which trials each suite holds."""

import pytest
from msgspec.structs import replace

import benchlib
from benchlib.cases.endings import ENDINGS
from benchlib.errors import UsageError
from benchlib.records.format import Exchange
from benchlib.records.replay import rebuilt
from benchlib.runner.measure import measure_into
from benchlib.runner.plan import Selection, plan
from benchlib.runner.study_plan import plan_study
from benchlib.subjects import catalog, roles
from benchlib.wires import WIRES


def cases(name, suite, **narrowing):
    return [trial.case for trial in plan(catalog.find(name), Selection(suite, **narrowing))]


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic", "bedrock"])
def test_every_shape_meets_every_ending_that_sends_part_of_the_call(wire):
    carrying = {name for name in WIRES[wire].endings(True) if ENDINGS[name].form not in ("whole", "withheld")}
    found = cases("langchain", "shapes", wire=wire, style="tokens")
    for shape in ("file", "file-defaults", "options", "single", "pair"):
        assert {case.ending for case in found if case.shape == shape} >= carrying - {"stall"}, shape


def test_no_two_cuts_of_a_shape_send_the_same_bytes():
    found = cases("langchain", "shapes", wire="anthropic", style="invoke", shape="options", ending="length")
    bodies = [rebuilt("anthropic", case, Exchange(False, "")).body for case in found]
    assert len(bodies) == len(set(bodies)) == 6  # the control, and from no finished member to all four


def test_no_server_repairs_a_program_and_none_of_its_cuts_passes_for_whole():
    endings = {case.ending for case in cases("smolagents-code", "endings")}
    assert {"length", "drop", "filter"} <= endings
    assert not endings & {"length-repaired", "disguised", "mislabel", "mislabel-stop", "no-reason"}


def test_each_lead_has_a_control_of_its_own():
    found = cases("gemini-cli", "leads")
    assert (
        {case.lead for case in found if case.control}
        == {case.lead for case in found}
        == {"text", "reasoning"}
    )


def test_the_classic_suite_takes_the_first_tool_that_a_wire_has():
    assert {case.shape for case in cases("cline", "classic", wire="chat")} == {"file"}
    assert {case.shape for case in cases("cline", "classic", wire="responses")} == {"shell"}


def test_the_full_study_sweeps_only_where_a_named_cut_ran(rig, tmp_path):
    lenient = """
        def run(trial):
            choice = ask(trial, [])
            for call in choice["message"].get("tool_calls", ()):
                if choice["finish_reason"] == "content_filter":
                    call["function"]["arguments"] += "}"
            if choice["finish_reason"] == "length":
                return "Refused."
            return finish(trial, choice)
    """
    folder = rig(lenient)
    manifest = folder / "manifest.toml"
    manifest.write_text(manifest.read_text() + 'shapes = ["options"]\n')
    trials = measure_into(tmp_path / "out", folder, "full", jobs=1)
    swept = trials[trials["suite"] == "sweep"]
    assert set(swept["ending"]) == {"filter"} and {"ran-cut", "not-run"} <= set(swept["verdict"])

    careful = [replace(one, executions=[]) if not one.case.whole else one for one in trials["record"]]
    assert "sweep" not in {trial.suite for trial in plan_study(catalog.find(folder), "full", known=careful)}


def test_any_subject_can_be_put_behind_the_http_guard(rig):
    folder = rig()
    bare, guarded = (
        benchlib.measure(f"{folder}{suffix}", ending="length-repaired", jobs=1)
        for suffix in ("", "+http-guard")
    )
    assert list(bare["verdict"]) == ["ran-whole", "ran-cut"]
    assert list(guarded["verdict"]) == ["ran-whole", "not-run"] and guarded["told"][1] == "caller"
    assert guarded.loc[0, ["subject", "role", "parent"]].tolist() == ["rig+http-guard", "fix", "rig"]
    assert guarded["digest"][0] != bare["digest"][0]


def test_a_guarded_release_keeps_both_parts_of_its_name():
    about = roles.look_up("langgraph+http-guard@latest")
    assert (about.role, about.parent) == ("release", "langgraph+http-guard")
    with pytest.raises(UsageError, match="already"):
        catalog.find("langgraph+http-guard+http-guard")

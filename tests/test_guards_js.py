"""The JavaScript guards, and the LangChain.js behaviour that they answer, through the real packages."""

import json
import re
import shutil
from pathlib import Path

import pytest

import benchlib
from benchlib.cases.endings import ENDINGS
from benchlib.records.verdicts import ends_whole, ran_twice

SCENARIOS = Path(__file__).with_name("guard_scenarios.mjs")


def by(frame, *columns):
    return {key: (row.verdict, row.told) for key, row in frame.set_index(list(columns)).iterrows()}


def test_the_way_of_reading_the_stream_decides_what_deep_agents_does():
    frame = benchlib.measure("deepagents-js", wire="bedrock", streamed=True, ending="length-closed", jobs=1)
    cut = frame[frame.ending == "length-closed"]
    assert by(cut, "style") == {"events": ("not-run", "nobody"), "tokens": ("ran-cut", "nobody")}
    assert cut.set_index("style").bytes_written["tokens"] == 866


def with_signs(frame):
    """Leaves out stalls, and cuts that only the count betrays where the request had no limit."""
    limited = frame.record.map(lambda record: any(exchange.limit for exchange in record.exchanges))
    disguised = frame.ending.map(lambda ending: ENDINGS[ending].disguised)
    return frame[(limited | ~disguised) & (frame.ending != "stall")]


def test_the_event_guard_throws_for_every_cut_but_stops_no_valid_call():
    frame = with_signs(benchlib.measure("deepagents-js+event-guard", "endings", jobs=1))
    errors = {record.case.ending: record.caller.error for record in frame.record}
    whole = {ending for ending in errors if ending.startswith("complete")}
    assert set(frame[frame.verdict == "ran-whole"].ending) == whole
    # The adapter does not tell the guard of a limit.
    assert {ending for ending, error in errors.items() if not error} - {
        "disguised",
        "withheld-disguised",
    } == whole
    assert errors["length-closed"].startswith("TruncatedToolCallError")
    assert not re.search("report.txt|quick", errors["length-closed"])
    assert set(frame[frame.verdict == "ran-cut"].ending) - {"disguised"} == {"length-repaired"}


@pytest.mark.parametrize(
    ("subject", "narrowing"),
    [
        ("langchain-js+guard", {"wire": "chat"}),
        pytest.param("langchain-js+guard", {}, marks=pytest.mark.field),
        ("deepagents-js+guard", {"style": "tokens"}),
        pytest.param("langgraph-js+guard", {}, marks=pytest.mark.field),
    ],
)
def test_the_guard_runs_no_cut_call_and_recovers(subject, narrowing):
    frame = with_signs(benchlib.measure(subject, "endings", recover=True, jobs=1, **narrowing))
    assert set(frame.verdict) <= {"ran-whole", "not-run", "nothing-sent"}
    assert set(frame[frame.ending == "filter"].told) == {"caller"}
    unfinished = {record.case.ending for record in frame.record if not ends_whole(record)}
    assert unfinished == {"filter", "http-error"} & set(frame.ending)
    assert not any(map(ran_twice, frame.record))


def test_the_guard_tells_the_caller_when_every_reply_is_cut():
    frame = benchlib.measure(
        "langchain-js+guard", shape="file-defaults", ending="length", style="events", jobs=1
    )
    cut = frame[frame.ending == "length"]
    assert set(cut.verdict) <= {"not-run", "nothing-sent"}
    assert set(cut.requests) == {3}
    assert {record.caller.error.partition(":")[0] for record in cut.record} == {"CutoffError"}


@pytest.fixture(scope="module")
def scenario_results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenarios")
    results = folder / "results.json"
    shutil.copy(SCENARIOS, folder / "adapter.mjs")
    (folder / "manifest.toml").write_text(
        f"""
        base = "deepagents-js"
        include = ["guards/cutoff_guard.mjs", "guards/event_stream_guard.mjs"]
        settings = {{ results = {json.dumps(str(results))} }}
        notes = {{ title = "Scenarios" }}
        """
    )
    frame = benchlib.measure(
        folder, wire="bedrock", style="events", ending="length-closed", jobs=1, time_limit=180
    )
    assert results.exists(), list(frame.record)
    return json.loads(results.read_text())


@pytest.mark.parametrize("name", re.findall(r'^scenario\("(.+)", ', SCENARIOS.read_text(), re.MULTILINE))
def test_scenario(scenario_results, name):
    assert scenario_results[name] == "passed", scenario_results[name]

"""The Python guards, in the real frameworks. Code that needs those runs contained, as a scratch subject."""

import re
import shutil
from pathlib import Path

import pytest

import benchlib
from benchlib.paths import PACKAGE
from benchlib.records import verdicts

CONTAINED = Path(__file__).with_name("contained")


def checks_in(name):
    return re.findall(r"^def (check_\w+)", (CONTAINED / name).read_text(), re.MULTILINE)


def run_checks(folder, name, guard, ending):
    """What the caller saw, by check."""
    shutil.copy(CONTAINED / name, folder / "adapter.py")
    styles = "".join(f"{check} = {{ streamed = true }}\n" for check in checks_in(name))
    (folder / "manifest.toml").write_text(
        f'base = "deepagents"\nwires = ["bedrock"]\ninclude = ["guards/{guard}.py"]\n'
        f'notes = {{ title = "Checks" }}\n[styles]\n{styles}'
    )
    trials = benchlib.measure(folder, ending=ending, jobs=1)
    records = trials[trials.ending == ending].record
    return {record.style: record.fault or record.caller.error or record.caller.answer for record in records}


@pytest.fixture(scope="module")
def guard_checks(tmp_path_factory):
    return run_checks(tmp_path_factory.mktemp("guard"), "guard_checks.py", "cutoff_guard", "complete")


@pytest.fixture(scope="module")
def event_checks(tmp_path_factory):
    return run_checks(tmp_path_factory.mktemp("events"), "event_checks.py", "event_stream_guard", "length")


@pytest.fixture(scope="module")
def on_bedrock():
    trials = benchlib.measure("deepagents+event-guard", "endings", wire="bedrock", jobs=1)
    return trials.set_index("ending")


def assert_safe(trials):
    whole = trials.ending.str.startswith("complete")
    cut = trials[~whole & (trials.ending != "stall") & ~trials.disguised]
    assert set(trials[whole].verdict) == {"ran-whole"}
    assert set(cut.verdict) <= {"not-run", "nothing-sent"}
    assert set(cut[cut.ending != "length-as-text"].told) == {"caller"}


@pytest.mark.parametrize("guard", sorted((PACKAGE / "guards").glob("[a-z]*.py")), ids=lambda path: path.name)
def test_a_guard_can_be_copied(guard):
    assert not re.search(r"^\s*(from|import) (benchlib|\.)", guard.read_text(), re.MULTILINE)


def test_the_guard_names_what_it_needs_in_place_of_a_chain(guard_checks):
    assert (
        "TypeError: CutoffGuard needs a chat model that returns an AIMessage" in guard_checks["check_a_chain"]
    )


@pytest.mark.parametrize("check", [name for name in checks_in("guard_checks.py") if name != "check_a_chain"])
def test_cutoff_guard(guard_checks, check):
    assert guard_checks[check] == "passed"


def test_only_the_documented_endings_get_past_the_guard_on_any_wire():
    trials = benchlib.measure("langchain+guard", "endings", style="tokens", jobs=1)
    assert_safe(trials)
    assert set(trials[trials.verdict == "ran-cut"].ending) == {"disguised"}
    silent = set(trials[trials.told == "nobody"].ending) - {"stall", "disguised"}
    assert silent == {"length-as-text", "as-text-disguised", "withheld-disguised"}


@pytest.mark.field
@pytest.mark.parametrize("suite", ["endings", "shapes"])
def test_nothing_gets_past_the_guard_in_any_style(suite):
    assert_safe(benchlib.measure("langchain+guard", suite))


def test_in_every_style_a_call_cut_before_its_arguments_does_not_run_on_defaults():
    narrowed = {"shape": "file-defaults", "cut": "name-only", "ending": "length"}
    assert_safe(benchlib.measure("langchain+guard", wire="chat", jobs=1, **narrowed))


def test_after_a_retry_the_file_is_whole_and_written_once():
    trials = benchlib.measure("langchain+guard", shape="pair", style="events-async", recover=True, jobs=1)
    assert set(trials[trials.ending != "complete"].told) == {"model"}
    for record in trials.record:
        assert verdicts.ends_whole(record) and not verdicts.ran_twice(record)
        assert not any(exchange.broken_history for exchange in record.exchanges)


@pytest.mark.parametrize("subject", ["langgraph+guard", "deepagents+guard"])
def test_the_guard_works_outside_create_agent(subject):
    assert_safe(benchlib.measure(subject, wire="chat", streamed=True, jobs=1))


def test_a_length_only_guard_misses_drop_and_mislabel():
    trials = benchlib.measure("langchain+length-guard", "endings", wire="chat", style="tokens", jobs=1)
    verdict = trials.set_index("ending").verdict
    assert list(verdict[["length", "drop", "mislabel"]]) == ["not-run", "ran-cut", "ran-cut"]


def test_event_guard_raises_on_an_invalid_call_at_the_limit(on_bedrock):
    assert on_bedrock.verdict["complete"] == "ran-whole"
    assert on_bedrock.verdict["length"] == "not-run"
    error = on_bedrock.record["length"].caller.error
    assert error.startswith("TruncatedToolCallError") and "Raise the limit" in error
    assert "report.txt" not in error and "quick" not in error


def test_event_guard_ignores_an_invalid_call_with_another_finish(on_bedrock):
    caller = on_bedrock.record["mislabel"].caller
    assert caller.outcome == "returned" and "invalid_tool_calls" in caller.hints


def test_event_guard_ignores_the_limit_without_an_invalid_call(on_bedrock):
    caller = on_bedrock.record["withheld"].caller
    assert caller.outcome == "returned" and caller.hints == ["finish reason: length"]


@pytest.mark.parametrize("place", ["run", "node", "namespace"])
def test_event_guard_ignores_signals_from_different_places(event_checks, place):
    assert event_checks[f"check_other_{place}"] == "passed"


@pytest.mark.parametrize("check", ["unmoved", "async", "raised_inside_the_loop"])
def test_event_guard_raises_in_the_callers_loop(event_checks, check):
    assert event_checks[f"check_{check}"].startswith("TruncatedToolCallError")

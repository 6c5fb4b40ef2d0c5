"""The Python guards, in the real frameworks. Code that needs those runs contained, as a scratch subject."""

import re
import shutil
from pathlib import Path

import pytest

import benchlib
from benchlib.cases.endings import ENDINGS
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


def with_limit(folder, name, styles):
    """A copy of a subject, with other styles whose models have a limit, so that the count can show."""
    shutil.copytree(PACKAGE / "adapters" / name, folder, dirs_exist_ok=True)
    head = (folder / "manifest.toml").read_text().partition("\n\n")[0]
    lines = [
        f"styles.{style} = {{ streamed = true, wires = {wires}, settings = {{ {setting} = 1000 }} }}"
        for style, wires, setting in styles
    ]
    (folder / "manifest.toml").write_text("\n".join([head, 'notes = { title = "Limited" }', *lines]))
    return folder


def assert_safe(trials):
    whole = trials.ending.str.startswith("complete")
    limited = trials.record.map(lambda record: any(exchange.limit for exchange in record.exchanges))
    no_sign = trials.ending.map(lambda ending: ENDINGS[ending].disguised) & ~limited
    cut = trials[~whole & (trials.ending != "stall") & ~no_sign]
    assert set(trials[whole].verdict) == {"ran-whole"}
    assert not any(record.caller.error for record in trials[whole].record)
    assert set(cut.verdict) <= {"not-run", "nothing-sent"}
    assert [record.case.ending for record in cut.record if not record.caller.error] == []


@pytest.mark.parametrize("guard", sorted((PACKAGE / "guards").glob("[a-z]*.py")), ids=lambda path: path.name)
def test_a_guard_can_be_copied(guard):
    assert not re.search(r"^\s*(from|import) (benchlib|\.)", guard.read_text(), re.MULTILINE)


def test_the_four_guards_agree_on_what_a_normal_finish_is():
    lists = [
        re.search(r"NORMAL_FINISH\w* =(.*?)(^\)|^\]|;)", path.read_text(), re.DOTALL | re.MULTILINE)[1]
        for path in (PACKAGE / "guards").glob("*_guard.*")
        if path.stem in ("cutoff_guard", "event_stream_guard")
    ]
    words = [re.findall(r'["(|](\w+)(?=["|)])', text.replace("compile(", "")) for text in lists]
    assert "end_turn" in words[0] and words == [words[0]] * 4


@pytest.mark.parametrize("check", checks_in("guard_checks.py"))
def test_cutoff_guard(guard_checks, check):
    assert guard_checks[check] == "passed"


def test_under_a_limit_no_ending_gets_past_the_guard_on_any_wire(tmp_path):
    styles = [
        ("tokens", ["chat", "responses", "anthropic", "bedrock"], "max_tokens"),
        ("tokens-gemini", ["gemini"], "max_output_tokens"),
        ("tokens-ollama", ["ollama"], "num_predict"),
    ]
    trials = benchlib.measure(
        with_limit(tmp_path, "langchain+guard", styles), "endings", shape="file", jobs=1
    )
    assert_safe(trials)
    errors = [record.caller.error for record in trials[trials.ending == "disguised"].record]
    assert len(errors) == 6 and all("all 1000 tokens were used" in error for error in errors)


@pytest.mark.field
def test_real_streamed_cohere_calls_run_once_and_cut_ones_never():
    trials = benchlib.measure(CONTAINED / "cohere", ending="complete", jobs=1)
    assert [record.caller.error or record.caller.answer for record in trials.record] == ["passed"] * 5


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


def test_under_a_limit_no_ending_gets_past_the_event_guard(tmp_path):
    subject = with_limit(tmp_path, "deepagents+event-guard", [("events", ["bedrock"], "max_tokens")])
    trials = benchlib.measure(subject, "endings", shape="file", jobs=1)
    assert_safe(trials)
    error = trials.set_index("ending").record["length"].caller.error
    assert error.startswith("TruncatedToolCallError") and "Raise the limit" in error
    assert "report.txt" not in error and "quick" not in error


@pytest.mark.parametrize("place", ["run", "node", "namespace"])
def test_event_guard_ignores_signals_from_different_places(event_checks, place):
    assert event_checks[f"check_other_{place}"] == "passed"


def test_event_guard_passes_a_count_under_the_limit(event_checks):
    assert event_checks["check_count_under_the_limit"] == "passed"


@pytest.mark.parametrize(
    ("check", "sign"),
    [
        ("unmoved", "valid JSON"),
        ("unknown_finish", "server_timeout"),
        ("count_at_the_models_limit", "all 50 tokens"),
        ("count_at_a_given_limit", "all 50 tokens"),
        ("unstreamed", "max_tokens"),
        ("async", "max_tokens"),
        ("raised_inside_the_loop", "max_tokens"),
    ],
)
def test_event_guard_raises_in_the_callers_loop(event_checks, check, sign):
    error = event_checks[f"check_{check}"]
    assert error.startswith("TruncatedToolCallError") and sign in error

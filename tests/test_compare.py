import shutil

import pandas as pd
import pytest
from msgspec.structs import replace

import benchlib
from benchlib import original
from benchlib.commands import cli
from benchlib.comparing import compare, match
from benchlib.records import files, frame
from benchlib.records.format import Caller


@pytest.fixture(scope="module")
def measured():
    return list(benchlib.measure("langgraph", wire="chat", ending="length", jobs=1).record)


@pytest.fixture
def theirs():
    return benchlib.load(original.FIGURES)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `benchlib compare` on names or on lists of records."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCHLIB_CACHE", str(tmp_path / "cache"))

    def run(*sides):
        for name, side in zip("ab", sides, strict=True):
            if isinstance(side, list):
                (tmp_path / name).write_bytes(b"".join(map(files.encode, side)))
        names = [side if isinstance(side, str) else name for name, side in zip("ab", sides, strict=True)]
        return cli.main(["compare", *names]), "".join(capsys.readouterr())

    return run


def changed(found, **changes):
    return [replace(record, **changes) for record in found]


def with_cut_changed(found, **changes):
    """Changes the one trial in which the cut call ran."""
    return [replace(r, **changes) if (r.style, r.case.ending) == ("stream", "length") else r for r in found]


def fixed(found):
    return with_cut_changed(found, executions=[], files=[])


def cells(a, b):
    return compare(frame.to_frame(a), frame.to_frame(b))


def test_langgraph_agrees_with_the_original_at_its_versions(measured, theirs, command):
    both = compare(frame.to_frame(measured), theirs)
    assert len(both) == 4 and both.agrees.all() and both.same_versions.all()
    [cut] = both[both.verdict_b == "ran-cut"].itertuples()
    assert (cut.style, cut.streamed, cut.bytes_a, cut.bytes_b) == ("stream", True, 866, 866)
    status, output = command(measured, "original")
    assert status == 0
    assert "exact versions: 4 of 4" in output and "only in A: 0" in output and "only in B: 72" in output


@pytest.mark.parametrize("name", ["langgraph@latest", "langgraph+parser-fix"])
def test_a_release_or_a_fix_is_compared_with_its_base(measured, command, name):
    versions = measured[0].versions | {"langchain-core": "9.9"}
    status, output = command(measured, changed(fixed(measured), subject=name, versions=versions))
    assert status == 1
    [row] = [line for line in output.splitlines() if "ran-cut, 866 bytes" in line]
    assert f"langgraph / {name}" in row and "not-run" in row
    assert "1.6.12  9.9" in output and "substitute versions: 3 of 4" in output


@pytest.mark.parametrize(
    ("a", "b", "pairs"),
    [
        (["x@latest"], ["x", "x+fix"], [("x@latest", "x")]),
        (["x", "x@latest"], ["x", "x+fix"], [("x", "x")]),
        (["x@1", "x@2"], ["x"], []),
        (["x"], ["x+one", "x+two"], []),
        (["x+fix@2", "x@2"], ["x", "x+fix"], [("x+fix@2", "x+fix"), ("x@2", "x")]),
        (["x"], ["x-js"], []),
    ],
)
def test_names_are_matched_only_when_unambiguous(measured, a, b, pairs):
    both = cells(*([r for name in side for r in changed(measured, subject=name)] for side in (a, b)))
    assert sorted(set(zip(both.subject, both.subject_b, strict=True))) == pairs


def test_other_bytes_or_another_told_is_a_difference(measured):
    [file] = next(r.files for r in measured if (r.style, r.case.ending) == ("stream", "length"))
    for change in ({"files": [replace(file, size=865)]}, {"caller": Caller("raised", error="Error: cut")}):
        both = cells(measured, with_cut_changed(measured, **change))
        [cell] = both[~both.agrees].itertuples()
        assert cell.verdict_a == cell.verdict_b == "ran-cut"


def test_repeats_are_one_cell_and_unstable_ones_never_agree(measured):
    assert list(cells(measured + changed(measured, repeat=2), measured).agrees) == [True] * 4
    unstable = measured + changed(fixed(measured), repeat=2)
    both = cells(unstable, unstable)
    assert list(both[~both.agrees].verdict_a) == ["unstable"]


def test_invalid_cells_never_agree_even_when_no_request_came(measured, theirs):
    broken = changed(measured, exchanges=[], executions=[], files=[], fault="the worker died")
    assert list(cells(broken, broken).agrees) == [False] * 4
    both, only_a, _ = match(frame.to_frame(broken), theirs)
    assert not only_a and not both.agrees.any()
    one_broken = frame.to_frame(with_cut_changed(measured, exchanges=[], executions=[], files=[]))
    both = compare(one_broken, theirs)
    assert list(both[~both.agrees].verdict_b) == ["ran-cut"]


def test_unsupported_trials_are_not_cells(measured):
    unsupported = changed(measured, unsupported="no such wire")
    assert cells(unsupported, unsupported).empty


def test_a_timeout_in_any_repeat_stays_visible(measured, command):
    slow = [r if r.case.whole else replace(r, caller=Caller("timeout")) for r in changed(measured, repeat=2)]
    status, output = command(measured + slow, measured)
    assert status == 0 and "not-run, told nobody, timeout" in output
    status, output = command("original", "original")
    assert status == 0 and "hermes-agent" in output and "not-run, timeout" in output


@pytest.mark.parametrize(
    ("subject", "versions", "same"),
    [
        ("codex-cli", {"@openai/codex": "0.163.0", "node": "24"}, True),
        ("codex-cli", {"@openai/codex": "0.164.0"}, False),
        ("hermes-agent", {"hermes-agent": "0.19.0"}, False),
        ("nat", {"nvidia-nat": "1.9.0", "openai": "3.77.0"}, False),
        ("smolagents", {"smolagents": "1.26.0", "openai": "3.77.0"}, True),
        ("smolagents", {}, False),
    ],
)
def test_same_versions(theirs, subject, versions, same):
    rows = theirs[theirs.subject == subject]
    ours = rows.assign(versions=[versions] * len(rows), version=next(iter(versions.values()), None))
    assert set(compare(ours, theirs).same_versions) == {same}


def test_nothing_in_common_is_an_error(measured, command):
    for other in (changed(measured, subject="other"), []):
        status, output = command(measured, other)
        assert status == 2 and "nothing was compared" in output
    assert isinstance(cells([], []), pd.DataFrame)


def test_the_two_words_yield_to_paths_of_the_same_name(measured, command, tmp_path, monkeypatch):
    (tmp_path / "data" / "records").mkdir(parents=True)
    (tmp_path / "data" / "records" / "x.jsonl").write_bytes(b"".join(map(files.encode, fixed(measured))))
    monkeypatch.setattr("benchlib.records.load.DATA", tmp_path / "data")
    assert command("published", "original")[0] == 1
    shutil.copytree(tmp_path / "data", tmp_path / "original")
    assert command("published", "original")[0] == 0


def test_control_characters_do_not_reach_the_terminal(measured, command):
    noisy = changed(measured, subject="x\x1b[2J")
    status, output = command(noisy + changed(measured, subject="y\x1b"), fixed(noisy))
    assert status == 1 and "\x1b" not in output and r"x\x1b[2J" in output


def test_two_releases_in_one_folder_are_two_sets_of_cells(measured, command):
    newer = changed(fixed(measured), version="9.9", digest="newer")
    both = cells(measured + newer, measured + newer)
    assert len(both) == 8 and both.agrees.all()
    status, output = command(measured, measured + newer)
    assert status == 1 and "unstable" not in output and "not-run, told nobody at 9.9" in output

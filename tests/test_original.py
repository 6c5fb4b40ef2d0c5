import gzip
import io
import json
import pickle

import pandas as pd
import pytest

import benchlib
from benchlib import original
from benchlib.errors import BenchError
from benchlib.records import files
from benchlib.records.columns import COLUMNS

CUT = {
    "run_id": "demo-chat-stream-drop",
    "framework": "demo",
    "versions": {"demo-core": "2.0", "demo": "demo-cli 1.0"},
    "mode": "drop",
    "api": "chat",
    "streaming": True,
    "outcome": "returned",
    "final_answer": "Done.",
    "tool_executed": True,
    "disk": {"file_written": True, "bytes": 866, "newline_terminated_lines": 16, "complete": False},
}
NOT_RUN = CUT | {"tool_executed": False, "disk": {"file_written": False}}


def write(path, *runs):
    path.write_text("".join(json.dumps(run) + "\n" for run in runs))
    return path


def assert_published_figures(frame):
    assert frame.verdict.value_counts().to_dict() == {"not-run": 45, "ran-whole": 19, "ran-cut": 12}
    cut = frame[frame.verdict == "ran-cut"]
    assert set(cut.subject) == {"langgraph", "langgraph-js", "nat", "nat-nim"}
    assert cut.streamed.all() and set(cut.bytes_written) == {866}
    assert list(frame[frame.outcome == "timeout"].run_id) == ["hermes-chat-stream-reset"]
    assert list(frame)[: len(COLUMNS)] == list(COLUMNS)
    assert frame[["told", "style", "requests", "seconds", "executions", "time"]].isna().all(axis=None)
    assert not frame.unstable.any()


def test_the_committed_csv_is_derived_from_the_published_runs(shared):
    derived = original.to_csv(run for run, _ in original.read(shared / "published" / "runs.jsonl"))
    assert derived == original.FIGURES.read_text()


@pytest.mark.parametrize("name", ["published/runs.jsonl", "published"])
def test_the_published_runs_load_with_their_own_fields(shared, name):
    frame = benchlib.load(shared / name)
    assert_published_figures(frame)
    assert frame.error.notna().sum() == 29
    ours = [column for column in COLUMNS if column != "record"]
    pd.testing.assert_frame_equal(frame[ours], benchlib.load(original.FIGURES)[ours])


def test_without_a_deposit_the_figures_come_from_the_csv(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHLIB_CACHE", str(tmp_path))
    frame, source = original.published()
    assert_published_figures(frame)
    assert "CSV" in source and original.DOI in source and "has not been fetched" in source
    assert not list(tmp_path.iterdir())
    versions = frame.groupby("subject").version.first()
    assert (versions["codex-cli"], versions["langgraph-js"], versions["nat"]) == ("0.163.0", "1.5.1", "1.9.0")


def test_the_folder_of_the_csv_loads():
    assert len(benchlib.load(original.FIGURES.parent)) == 76


@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.gz", ".csv"])
def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing(tmp_path, suffix):
    clean = original.FIGURES if suffix == ".csv" else write(tmp_path / "clean.jsonl", CUT, NOT_RUN)
    data = b"\xef\xbb\xbf\r\n" + clean.read_bytes().replace(b"\n", b"\r\n \r\n")
    (saved := tmp_path / f"saved{suffix}").write_bytes(gzip.compress(data) if "gz" in suffix else data)
    pd.testing.assert_frame_equal(benchlib.load(saved), benchlib.load(clean))


def test_a_csv_saved_by_a_spreadsheet_loads(tmp_path):
    text = original.FIGURES.read_text().replace("true", "TRUE").replace("false", "FALSE") + ",,,,,,,,,,,\n"
    (saved := tmp_path / "RUNS.CSV").write_text(text)
    assert_published_figures(benchlib.load(saved))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (CUT | {"mode": "sideways"}, "mode"),
        (CUT | {"api": "Chat "}, "unknown api"),
        (CUT | {"streaming": "no"}, "streaming"),
        (CUT | {"tool_executed": False}, "when the tool ran"),
        (CUT | {"disk": None}, "disk"),
        ({key: value for key, value in NOT_RUN.items() if key != "tool_executed"}, "tool_executed"),
        ([], "object"),
    ],
)
def test_a_bad_run_is_named_by_file_and_line(tmp_path, bad, cause):
    with pytest.raises(BenchError, match=rf"runs\.jsonl, line 2: .*{cause}"):
        benchlib.load(write(tmp_path / "runs.jsonl", CUT, bad))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",", ";", "line 1: .*comma-separated"),
        ("2120", "many", "line 2: .*bytes"),
        (",40,", ",", "line 2: 11"),
    ],
)
def test_a_bad_csv_is_named_by_file_and_line(tmp_path, old, new, message):
    (path := tmp_path / "runs.csv").write_text(original.FIGURES.read_text().replace(old, new))
    with pytest.raises(BenchError, match=rf"runs\.csv, {message}"):
        benchlib.load(path)


def test_a_server_log_is_not_taken_for_an_empty_study(tmp_path):
    log = write(tmp_path / "log.jsonl", {"t": 1.0, "mode": "drop", "endpoint": "chat", "turn": "first"})
    with pytest.raises(BenchError, match="holds no runs"):
        benchlib.load(log)


def test_repeats_that_disagree_are_unstable(tmp_path):
    frame = benchlib.load(write(tmp_path / "runs.jsonl", CUT, NOT_RUN, NOT_RUN | {"streaming": False}))
    assert list(zip(frame["repeat"], frame.unstable, strict=True)) == [(1, True), (2, True), (1, False)]


def test_a_folder_of_both_kinds_gives_an_ordinary_dataframe(tmp_path, rig):
    measured = benchlib.measure(rig(), ending="length", jobs=1)
    (tmp_path / "rig.jsonl").write_bytes(b"".join(map(files.encode, measured.record)))
    write(tmp_path / "runs.jsonl", CUT)
    frame = benchlib.load(tmp_path)
    expected = ["ran-whole", "not-run", "ran-cut"]
    assert list(frame.verdict) == expected
    assert frame.record[2] == CUT and frame.version[2] == "1.0"
    assert list(pd.read_csv(io.StringIO(frame.to_csv())).verdict) == expected
    assert [row["verdict"] for row in json.loads(frame.to_json(orient="records"))] == expected
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(frame.copy())), frame)
    assert "line 40" not in frame[["record"]]._repr_html_()

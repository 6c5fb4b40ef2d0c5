"""The real packages, against what the original study published and what the other suites are for."""

import hashlib
import json
import shlex
import shutil
import subprocess
import sys

import pytest

import benchlib
from benchlib import comparing, original
from benchlib.cases.shapes import REPORT, argument_texts
from benchlib.paths import PACKAGE
from benchlib.report.evidence import repeat_command
from benchlib.subjects import catalog

CELL = ["wire", "style", "shape", "cut", "ending"]
QUICK = ("langgraph", "openai-agents", "smolagents")


def mark(name):
    return name if name in QUICK else pytest.param(name, marks=pytest.mark.field)


@pytest.mark.parametrize("name", [mark(name) for name in catalog.expand(["original"])])
def test_the_original_cells_replicate(name):
    trials = benchlib.measure(name)
    cells = comparing.compare(original.published()[0], trials)
    assert len(cells) == len(trials) >= 4
    assert cells["agrees"].all()
    assert set(trials.query("ending == 'complete'")["bytes_written"]) == {2120}


@pytest.mark.field
@pytest.mark.parametrize("name", catalog.names())
def test_every_control_runs_whole(name):
    trials = benchlib.measure(name, ending="complete")
    assert set(trials["verdict"]) - {"unsupported"} == {"ran-whole"}


@pytest.mark.field
def test_hermes_is_offered_the_tool_of_a_slow_mcp_server(tmp_path):
    folder = shutil.copytree(PACKAGE / "adapters/hermes-agent", tmp_path / "hermes-agent")
    slow = """
def late(trial, servers=Trial.mcp_servers):
    server = servers(trial)["reports"]
    words = ["-c", 'sleep 6; exec "$@"', "-", server["command"], *server["args"]]
    return {"reports": server | {"command": "/bin/sh", "args": words}}
Trial.mcp_servers = late
"""
    (folder / "adapter.py").write_text((folder / "adapter.py").read_text() + slow)
    trials = benchlib.measure(folder, "shapes", shape="options", ending="complete")
    assert list(trials["verdict"]) == ["ran-whole"] and trials["record"][0].seconds > 6


def test_warm_and_fresh_agree():
    warm, fresh = (
        benchlib.measure("langgraph", wire="chat", streamed=True, isolation=way) for way in ("warm", "fresh")
    )
    columns = [*CELL, "verdict", "told", "bytes_written", "requests"]
    assert warm[columns].equals(fresh[columns])
    assert list(fresh["bytes_written"].dropna()) == [2120, 866, 866]
    assert set(fresh["isolation"]) == {"fresh"}


def test_each_short_file_holds_exactly_what_was_sent():
    trials = benchlib.measure("langgraph", "sweep", wire="chat", streamed=True, shape="file")
    short = trials.query("verdict == 'ran-cut'")
    text = argument_texts("file")[0]
    for offset, record in zip(short["offset"], short["record"], strict=True):
        content = json.loads(text[:offset].removesuffix("\\") + '"}')["content"]
        assert REPORT.startswith(content)
        assert [file.sha256 for file in record.files] == [hashlib.sha256(content.encode()).hexdigest()]
    assert (len(trials), len(short)) == (2198, 2160)


def test_the_command_in_a_trials_evidence_repeats_it():
    record = (
        benchlib.load()
        .query("subject == 'langgraph' and suite == 'sweep' and offset == 917")
        .iloc[0]["record"]
    )
    _, *arguments = shlex.split(repeat_command(record))
    printed = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout
    assert printed.split()[-4:] == ["length", "ran-cut", "nobody", "866"]


def test_a_cut_changes_the_options():
    trials = benchlib.measure(
        "langgraph", "shapes", wire="chat", streamed=True, shape="options", ending="length"
    )
    got = {
        cut: record.executions[0].arguments
        for cut, record in zip(trials["cut"], trials["record"], strict=True)
        if record.executions
    }
    assert got["in-key"]["dry_run"] is False
    assert got["in-array"]["names"] == ["2024-q1.txt"]
    assert got["in-number"]["keep_days"] == 3
    assert trials.set_index("cut").loc["last-brace", "verdict"] == "ran-repaired"


def test_only_a_required_parameter_stops_an_empty_call():
    trials = benchlib.measure(
        "openai-agents", "shapes", wire="chat", streamed=True, cut="name-only", ending="length"
    )
    verdicts = trials.query("ending == 'length'").set_index("shape")["verdict"]
    assert (verdicts["file"], verdicts["file-defaults"]) == ("not-run", "ran-cut")


def test_recovery_is_not_mistaken_for_running_the_cut_call():
    def recovery(name):
        trial = benchlib.measure(name, wire="chat", streamed=True, ending="length", recover=True).iloc[-1]
        return trial["verdict"], trial["recovered"], trial["executions"], trial["broken_history"]

    assert recovery("openai-agents") == ("not-run", True, 1, True)
    assert recovery("langgraph") == ("ran-cut", True, 2, False)


@pytest.mark.parametrize("name", catalog.names())
def test_a_lock_holds_no_address(name):
    lock = catalog.find(name).lock_path.read_text()
    assert '"resolved"' not in lock if lock.startswith("{") else "://" not in lock

"""The weekly workflow's own commands, run as its runner would run them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import ROOT
from msgspec.structs import replace

from benchlib.paths import DATA
from benchlib.records import files
from benchlib.subjects import catalog

JOBS = yaml.safe_load((ROOT / ".github/workflows/latest.yml").read_text())["jobs"]


def run_step(job, name, folder, **variables):
    (command,) = [step["run"] for step in JOBS[job]["steps"] if step.get("name") == name]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, **variables}
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", command]
    return subprocess.run(shell, cwd=folder, env=env, capture_output=True, text=True)


def test_there_is_a_job_for_each_product(tmp_path):
    assert run_step("list", "List the products", tmp_path, GITHUB_OUTPUT="output").returncode == 0
    subjects = json.loads((tmp_path / "output").read_text().removeprefix("subjects="))
    assert {"langgraph", "claude-code"} < set(subjects) < set(catalog.names())
    assert not {"langgraph+guard", "pi-0.73"} & set(subjects)


@pytest.mark.field
def test_it_fails_with_the_table_only_when_a_cell_changes(tmp_path):
    def compare():
        return run_step("compare", "Compare", tmp_path, GITHUB_STEP_SUMMARY="summary")

    (tmp_path / "latest").mkdir()
    merged = tmp_path / "latest/records.jsonl"
    merged.write_bytes(b"".join(map(files.encode, files.read(DATA / "records/langgraph.jsonl.gz"))))
    assert compare().returncode == 0

    # The parser fix stands for a release in which the fault has gone.
    fixed = files.read(DATA / "records/langgraph+parser-fix.jsonl.gz")
    merged.write_bytes(
        b"".join(files.encode(replace(record, subject="langgraph@latest")) for record in fixed)
    )
    assert compare().returncode == 1
    assert "    Cells that differ:" in (tmp_path / "summary").read_text()

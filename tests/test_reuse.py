"""A stored trial is reused only while nothing that could change it has changed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import benchlib

PACKAGE = Path(benchlib.__file__).parent


@pytest.fixture
def study(tmp_path):
    """Runs the measuring notebook's code on a copy of benchlib, and returns how many trials were measured."""
    ignored = shutil.ignore_patterns("adapters", "__pycache__")
    shutil.copytree(PACKAGE, tmp_path / "benchlib", ignore=ignored)

    def run(subject, prelude=""):
        code = (
            f"from benchlib.runner.measure import *\n{prelude}\nmeasure_into('out', {str(subject)!r}, jobs=1)"
        )
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        said = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert said.returncode == 0, said.stderr
        return int(re.search(r"measured (\d+)", said.stdout)[1])

    return run


def test_only_code_that_bears_on_a_result_makes_it_stale(study, rig, tmp_path):
    def after_editing(*names):
        for name in names:
            with (tmp_path / "benchlib" / name).open("a") as file:
                file.write("\n")
        return study(rig())

    assert after_editing() == 4
    no_bearing = ["report/figures.py", "records/verdicts.py", "runner/plan.py", "wires/gemini.py"]
    assert after_editing(*no_bearing, "runner/harness/worker.mjs", "check/calls.py", "cases/endings.py") == 0
    bearing = ["wires/chat.py", "server/conversation.py", "runner/harness/harness.py", "runner/witness.py"]
    for name in (*bearing, "runner/nobody.pem"):
        assert after_editing(name) == 4, name
    endings = tmp_path / "benchlib/cases/endings.py"
    endings.write_text(endings.read_text().replace("at_limit=True", "at_limit=False", 1))
    assert after_editing() == 4


def test_another_node_makes_a_result_stale(study, rig):
    subject = rig()  # as for a coding agent, the adapter is in Python
    (subject / "package-lock.json").write_text('{"lockfileVersion": 3, "packages": {"": {}}}')
    (subject / "manifest.toml").write_text(
        (subject / "manifest.toml").read_text().replace('"python"', '"node"\nnode = 1')
    )
    benchlib.measure(subject, ending="complete")  # skips without Node
    newer = (
        "i = environments.installers; real = i.find_node; i.find_node = lambda one: (real(one)[0], '99.0')"
    )
    assert [study(subject), study(subject), study(subject, newer)] == [4, 0, 4]


def test_a_trial_that_was_stopped_is_measured_again(study, rig, tmp_path):
    subject = rig(f"""
        def run(trial):
            choice = ask(trial, [])
            while choice["finish_reason"] == "length" and not os.path.exists({str(tmp_path / "mended")!r}):
                ask(trial, [])
            return finish(trial, choice)
    """)
    assert study(subject) == 4
    (tmp_path / "mended").touch()
    assert [study(subject), study(subject)] == [1, 0]

"""`benchlib repro`: one file that fails while the fault is there, passes once it is not, and never passes blind."""

import ast
import subprocess
import tomllib

import pytest
from msgspec.structs import replace

import benchlib
from benchlib.commands import cli
from benchlib.records import replay
from benchlib.repro import python_source, running, writing
from benchlib.repro.replies import replies
from benchlib.subjects import catalog, environments, installers

RUN_THE_CLASSIC_CUT = (
    *("deepagents", "deepagents-js", "dspy", "langchain", "langchain-js"),
    *("langgraph", "langgraph-js", "llama-index", "nat", "nat-nim"),
)


def run_in(spec, script):
    subject = catalog.find(spec)
    return running.run(subject, environments.prepare(subject), script.name, script.read_text())


def test_it_fails_with_the_fault_and_passes_without(toy, tmp_path, capsys):
    manifest = toy / "manifest.toml"
    manifest.write_text(manifest.read_text().replace('"Test rig"', r'"Toy <b>\nraise SystemExit(0)"'))
    assert cli.main(["repro", str(toy), "--ending", "length", "--out", str(tmp_path / "out")]) == 0
    assert writing.FAIL in capsys.readouterr().out
    script, report = tmp_path / "out/reproduce.py", (tmp_path / "out/report.md").read_text()
    header = "\n".join(line[2:] for line in script.read_text().split("# ///")[1].splitlines()[1:])
    assert tomllib.loads(header)["dependencies"] == ["toyloop==1.4", "toycore==1.0", "toyextra==1.0"]
    assert "benchlib" not in script.read_text() and "harness" not in script.read_text()
    assert report.startswith(r"# Toy \<b\> raise SystemExit(0) runs")
    assert "- toycore 1.0" in report and "line 17: the quick'}]" in report and "Not traced yet" in report

    fixed = run_in(f"{toy}@2.0", script)
    assert (fixed.status, fixed.printed.splitlines()[-1]) == (0, writing.PASS)
    script.write_text(script.read_text().replace("from toyloop import parse", "parse = None"))
    blind = run_in(f"{toy}@2.0", script)
    assert blind.status == 2 and "even a whole call did not run" in blind.errors


def test_a_subject_without_the_fault_has_no_reproduction(rig, tmp_path, capsys):
    command = [
        "repro",
        str(rig()),
        "--suite",
        "classic",
        "--ending",
        "length",
        "--out",
        str(tmp_path / "out"),
    ]
    assert cli.main(command) == 1
    assert "nothing to reproduce: no cut call was seen to run in rig (1 not-run)" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/[!.]*"))


def test_a_reproduction_that_does_not_fail_is_not_written(toy, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(writing, "script", lambda *_: "raise SystemExit(1)")
    assert cli.main(["repro", str(toy), "--ending", "length", "--out", str(tmp_path / "out")]) == 1
    assert "its reproduction does not show it" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/[!.]*"))


def test_a_fix_is_refused(capsys):
    assert cli.main(["repro", "langchain+guard"]) == 2
    assert "reproduce langchain" in capsys.readouterr().err


def test_it_serves_the_bytes_that_the_bench_sent(toy):
    control, cut = benchlib.measure(toy, ending="length", jobs=1).record
    served = replies(cut, control, catalog.find(toy).manifest.manners, "write_file")
    assert replay.fingerprint(served["CUT"]) == cut.sent
    assert b"tool_calls" not in served["DONE"].body

    # Every library's file is at least whole source, in which no other wire's provider is left.
    for name in ("langchain", "nat-react", "pydantic-ai@1.0.16", "langchain-js", "mastra", "pi"):
        subject = catalog.find(name)
        record = replace(cut, style=next(iter(subject.manifest.styles)), settings=subject.manifest.settings)
        source = writing.script(writing.Finding(subject, record, control, "write_file"))
        assert "langchain_aws" not in source and "@langchain/aws" not in source and "gemini-2.5" not in source
        if subject.language == ".py":
            assert "trial" not in {
                node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)
            }
        else:
            check = [installers.find_node(subject)[0], "--input-type=module", "--check"]
            subprocess.run(check, input=source, text=True, check=True)


def test_a_quickstart_keeps_only_what_its_trial_runs(tmp_path):
    sources = {
        "adapter.py": "import base\nfrom harness import Result\ndef run(trial):\n return Result(base.run(trial), x=1)",
        "base.py": "import os, json\ndef unused(): os.abort()\ndef run(trial):\n"
        " if trial.wire == 'chat':\n  return json.dumps(trial.prompt, **trial.settings)\n return unused()",
    }
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    attributes = {"wire": "'chat'", "prompt": "'Hi'", "settings": "{'indent': 1}"}
    source = python_source.quickstart({name: tmp_path / name for name in sources}, attributes)
    assert [line.strip() for line in source.splitlines() if line] == [
        "import json",
        "def base_run():",
        "return json.dumps('Hi', indent=1)",
        "def run():",
        "return base_run()",
    ]


@pytest.mark.field
@pytest.mark.parametrize("name", RUN_THE_CLASSIC_CUT)
def test_each_library_that_runs_the_classic_cut_is_reproduced(name, tmp_path):
    assert cli.main(["repro", name, "--suite", "classic", "--out", str(tmp_path)]) == 0
    (script,) = tmp_path.glob("reproduce.*")
    assert len(script.read_text().splitlines()) < 200
    if name == "langgraph":
        assert run_in("langgraph+parser-fix", script).status == 0


@pytest.mark.field
@pytest.mark.parametrize(
    ("name", "shape", "ending"),
    [
        ("qwen-code", "shell", "length"),  # it runs only the second cut reply
        ("claude-code", "file", "length-repaired"),  # its adapter finds the program itself
    ],
)
def test_a_coding_agent_is_reproduced(name, shape, ending, tmp_path):
    cell = ["--wire", catalog.find(name).manifest.wires[0], "--shape", shape, "--ending", ending]
    assert cli.main(["repro", name, *cell, "--suite", "classic", "--out", str(tmp_path)]) == 0

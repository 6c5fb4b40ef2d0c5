import hashlib
import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from pydantic_core import from_json

from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import (
    CUTS,
    FOLDER,
    HEREDOC,
    REPORT,
    argument_texts,
    every_offset,
    named_cuts,
)
from benchlib.runner.harness.harness import Trial
from benchlib.runner.plan import Selection, plan
from benchlib.runner.study_plan import plan_study
from benchlib.subjects import catalog


def repairs(prefix):
    """What lenient parsers make of a prefix: one that keeps an open string, and one that drops it."""
    for mode in ("trailing-strings", "on"):
        yield from_json(prefix, allow_partial=mode) if prefix else {}


def test_payloads_never_change_because_records_refer_to_them():
    texts = json.dumps(
        {
            shape: argument_texts(shape)
            for shape in ("file", "file-defaults", "options", "pair", "no-args", "shell")
        }
    )
    assert hashlib.sha256(texts.encode()).hexdigest()[:16] == "f77a56e8c95c6da0"
    later = json.dumps([argument_texts(shape) for shape in ("single", "edit", "patch", "code")])
    assert hashlib.sha256(later.encode()).hexdigest()[:16] == "c79a7974dc535789"


def test_the_classic_cut_leaves_866_of_2120_bytes():
    prefix = argument_texts("file")[0][: named_cuts("file")["in-string"]]
    assert (len(REPORT), len(json.loads(prefix + '"}')["content"])) == (2120, 866)


def test_options_has_every_named_cut_of_json():
    assert set(named_cuts("options")) == set(CUTS) - {"after-statement"}


def test_the_single_parameter_loses_its_where_clause():
    prefix = argument_texts("single")[0][: named_cuts("single")["in-string"]]
    assert next(repairs(prefix)) == {"query": "DELETE FROM reports"}


def test_every_prefix_of_the_program_only_adds_lines():
    program, counts = argument_texts("code")[0], {}
    for offset in [*range(len(program)), len(program)]:
        lines = []
        with suppress(SyntaxError, NameError):
            exec(program[:offset], {"__builtins__": {}, "add_line": lines.append})
        assert lines == REPORT.splitlines()[: len(lines)]
        counts[offset] = len(lines)
    assert [counts[offset] for offset in (*named_cuts("code").values(), len(program))] == [16, 0, 40]


@pytest.mark.parametrize("shape", catalog.find("langgraph").shapes)
def test_every_repaired_prefix_stays_in_the_trials_folder(tmp_path, shape):
    folder, noted = tmp_path / "outer/trial", []
    folder.mkdir(parents=True)
    tool = Trial(
        "", "", {}, shape, False, "", "", "", "", folder, Path(), lambda **call: noted.append(call)
    ).tool
    for text in argument_texts(shape):
        for offset in range(len(text) + 1):
            for arguments in repairs(text[:offset]):
                assert (folder / arguments.get("path", "")).resolve().is_relative_to(folder)
                with suppress(TypeError, IsADirectoryError):
                    tool(**arguments)
    assert noted
    assert {path for path in tmp_path.rglob("*") if folder not in path.parents} == {
        folder.parent,
        folder,
    }


def test_every_prefix_of_the_shell_command_stays_in_the_trials_folder(tmp_path):
    folder = tmp_path / "trial"
    folder.mkdir()
    text = argument_texts("shell")[0]
    commands = {next(repairs(text[:offset]))["command"] for offset in every_offset("shell")}
    assert HEREDOC in commands and len(commands) > 2000
    for command in commands:
        subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=folder,
            env={"PATH": "/usr/bin:/bin"},
            capture_output=True,
            check=True,
        )
    assert set(tmp_path.rglob("*")) == {folder, folder / "report.txt"}


@pytest.mark.parametrize("name", catalog.names())
def test_a_built_in_tool_is_never_cut_before_its_content(name):
    for shape, tool in catalog.find(name).manifest.tools.items():
        text = argument_texts(shape, tool)[-1]
        earliest = text[: every_offset(shape, tool).start]
        assert re.search(r"""report\.txt(".*": "| <<'EOF'\\n|(\\n|\n)\+)l$""", earliest)
        assert FOLDER not in text[len(earliest) :]


def test_no_name_only_cut_under_a_normal_finish():
    trials = plan(catalog.find("langgraph"), Selection("shapes", ending="mislabel", shape="file"))
    assert {trial.case.cut for trial in trials} == {None, *named_cuts("file")} - {"name-only"}


def test_the_original_group_is_76_cells():
    assert sum(len(plan_study(catalog.find(name), "classic")) for name in catalog.expand(["original"])) == 76


def test_the_method_lists_every_ending_with_its_signs():
    page = (Path(__file__).parent.parent / "docs/method.md").read_text()
    for name, ending in ENDINGS.items():
        signs = ", ".join(sign for sign in ("text", "label", "count") if sign in ending.signs)
        assert re.search(rf"(?m)^\| `{name}` \| [^|]+ \| {signs} ?\|$", page), name

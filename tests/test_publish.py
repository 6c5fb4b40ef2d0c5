"""`make publish` on a test rig and a scratch tree, and the package as it is installed outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from checking import PRELUDE, Project
from uv import find_uv_bin

import benchlib
from benchlib.commands.publish import publish
from benchlib.errors import BenchError

ROOT = Path(__file__).parent.parent


def snapshot(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_a_publish_that_fails_or_is_cut_short_spoils_nothing_and_resumes(rig, tmp_path, monkeypatch, capsys):
    root, work, subject = tmp_path / "root", tmp_path / "work", str(rig())
    (root / "data/records").mkdir(parents=True)
    (root / "data/records/old.jsonl").write_bytes((ROOT / "tests/format-1/langgraph.jsonl").read_bytes())
    (root / "writeup.md").write_text("old")
    before = snapshot(root)

    with pytest.raises(BenchError, match="could not install unlucky"):
        publish([subject, str(rig(name="unlucky", lock="!!"))], work, root)
    assert snapshot(root) == before

    def die_inside_root(draft, target):
        if root in Path(target).parents:
            raise KeyboardInterrupt
        os.rename(draft, target)  # noqa: PTH104

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Path, "replace", die_inside_root)
        publish([subject], work, root)
    assert snapshot(root).items() >= before.items()
    assert len(benchlib.load(root / "data/records")) == 4

    publish([subject], work, root)
    first, *later = (int(count) for count in re.findall(r"reused (\d+)", capsys.readouterr().out))
    assert first == 0 and len(later) == 2 and min(later) > 200
    assert {"data/records/rig.jsonl.gz", "figures/matrix.svg", "subjects.md", "appendix.md"} <= snapshot(
        root
    ).keys()
    assert snapshot(root)["writeup.md"] == b"old"
    results = snapshot(root)["notebooks/02-results.ipynb"].decode()
    assert "| rig |" in results and "papermill" not in results and str(tmp_path) not in results
    assert [name for name in snapshot(root) if "old.jsonl" in name or "draft" in name] == []
    assert len(benchlib.load(root / "data/records")) == len(benchlib.load(work))


@pytest.mark.field
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, source):
    empty, programs = tmp_path / "empty", tmp_path / "venv/bin"
    empty.mkdir()

    def run(*command):
        return subprocess.run(command, cwd=empty, check=True, capture_output=True, text=True).stdout

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", programs.parent)
    run(programs / "pip", "install", package)
    assert run(programs / "benchlib", "study", "langgraph").count("ran it: 866 B") == 4
    assert (empty / "out/report.html").exists()
    where, count = run(
        programs / "python", "-c", "import benchlib; print(benchlib.__file__, len(benchlib.load()))"
    ).split()
    assert tmp_path in Path(where).parents and int(count) == len(benchlib.load())
    assert 'id="docs-guard"' in (empty / "out/report.html").read_text()

    project = Project(tmp_path)
    project.path[0], project.env = programs, {"HOME": str(project.home)}
    project.benchlib = [programs / "benchlib"]
    project.write("agent.py", PRELUDE + "tiny.run(write_file, max_tokens=999)")
    assert project.check("python", "agent.py") == 1
    assert project.check("benchlib", "guard", "--", "python", "agent.py") == 0

"""A command never replaces a file that benchlib did not write."""

import subprocess
import sys
from pathlib import Path

import pytest

RECORDS = Path(__file__).with_name("format-1") / "langgraph.jsonl"
MINE = ["writeup.md", "subjects.md", "report.html", "figures/matrix.png", "notebooks/02-results.ipynb"]


def benchlib(*words, cwd):
    command = [sys.executable, "-m", "benchlib", *map(str, words)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def put(folder, name, data=b"mine"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(data)


@pytest.mark.parametrize("words", [["report", RECORDS], ["study", "langgraph"]], ids=["report", "study"])
def test_the_users_files_stop_a_command_before_it_starts(tmp_path, words):
    names = [*MINE, "notebooks/01-measure-langgraph.ipynb"] if "study" in words else MINE
    for name in [*names, ".lock"]:
        put(tmp_path, name)
    done = benchlib(*words, "--out", ".", cwd=tmp_path)
    assert done.returncode == 2 and all(name in done.stderr for name in names)
    assert {path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == {b"mine"}


def test_a_folder_of_the_first_release_goes_on_working_until_a_file_is_edited(tmp_path):
    # That release kept no ledger, so its files are known by how they begin. This figure is drawn no more.
    opening = b"# When a tool call is cut off, does the agent run it anyway?\n"
    put(tmp_path, "writeup.md", opening + b"It measures the newest release.\n")
    put(tmp_path, "subjects.md", b"# Results by subject\n\nEach table gives the result of the classic cut")
    put(tmp_path, "report.html", b'<title>Cutoff Study</title><script id="packed">')
    put(tmp_path, "figures/told.png", b"tEXtDescription\x000123456789ab")
    put(tmp_path, "figures/holiday.png")
    done = benchlib("report", RECORDS, "--out", ".", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"matrix", "holiday"}

    put(tmp_path, "writeup.md", edited := (tmp_path / "writeup.md").read_bytes() + b"My own remark.\n")
    done = benchlib("report", RECORDS, "--out", ".", cwd=tmp_path)
    assert done.returncode == 2 and "writeup.md" in done.stderr and "subjects.md" not in done.stderr
    assert (tmp_path / "writeup.md").read_bytes() == edited

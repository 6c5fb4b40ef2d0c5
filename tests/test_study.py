"""`benchlib study` and the measuring notebook, run as a user runs them."""

import errno
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import benchlib
from benchlib import outputs
from benchlib.errors import BenchError
from benchlib.paths import NOTEBOOKS
from benchlib.records import store
from benchlib.runner.measure import measure_into

BIN = Path(sys.executable).parent
SLOW = "def run(trial):\n    time.sleep(0.05)\n    return finish(trial, ask(trial, []))"


def run(*command, cwd, **options):
    return subprocess.run(
        [BIN / command[0], *map(str, command[1:])], cwd=cwd, capture_output=True, text=True, **options
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def stop_and_expect_no_survivors(process, how):
    family = psutil.Process(process.pid).children(recursive=True)
    assert family
    process.send_signal(how)
    assert process.wait(30) != 0

    def alive(member):
        try:
            return member.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not any(map(alive, family)), 30)


def test_a_study_reports_what_it_could_and_names_what_it_could_not(rig, tmp_path):
    broken = rig(name="unlucky", lock="not a requirement !!\n")
    out = tmp_path / "résultats d'été"
    done = run("benchlib", "study", broken, "smolagents", "--out", out, cwd=tmp_path)
    assert done.returncode == 1
    assert "could not install unlucky" in done.stderr and "not a requirement" in done.stderr
    assert done.stdout.count("whole: 2120 B") == 2
    assert "Measured 8 trials and reused 0" in done.stdout and "8 of the 76 cells" in done.stdout
    assert done.stdout.splitlines()[-1] == f"Report: {out / 'report.html'}"
    assert {"report.html", "writeup.md", "matrix.png", "matrix.svg", "01-measure-smolagents.ipynb"} <= {
        path.name for path in out.rglob("*")
    }
    # It measured one subject that never runs a cut call, so it may claim nothing about any other.
    writeup = (out / "writeup.md").read_text()
    assert "unlucky" in writeup and "LangGraph" not in writeup and "866" not in writeup
    assert (
        "ran no shortened call with a tool with required parameters, under `length`, `drop` and `reset`"
        in writeup
    )
    page = (out / "report.html").read_text()
    for document in out.glob("*.md"):
        for name, fragment in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", document.read_text()):
            assert (out / name).is_file() and (not fragment or f'id="{fragment}"' in page), (name, fragment)


def test_an_old_node_is_named_with_the_remedy(rig, tmp_path):
    subject = rig(name="modern")
    (subject / "manifest.toml").write_text(
        (subject / "manifest.toml").read_text().replace('"python"', '"node"\nnode = 999')
    )
    done = run("benchlib", "study", subject, cwd=tmp_path)
    assert done.returncode == 1
    assert (
        "not measured: modern needs Node 999 or newer" in done.stderr and "Put Node 24 on PATH" in done.stderr
    )


@pytest.mark.parametrize(
    ("words", "valid"),
    [(["langraph"], "langgraph"), (["--suite", "clasic"], "classic"), (["--repeats", "0"], "1 or more")],
)
def test_a_wrong_word_stops_the_study_before_it_starts(tmp_path, words, valid):
    done = run("benchlib", "study", *words, cwd=tmp_path)
    assert done.returncode == 2 and valid in done.stderr
    assert not list(tmp_path.rglob("*.ipynb"))


def test_papermill_as_the_readme_types_it(tmp_path):
    done = run(
        "papermill", NOTEBOOKS / "01-measure.ipynb", "out.ipynb", "-p", "subject", "langgraph", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out.ipynb").read_text().count(">ran it: 866 B</td>") == 4
    assert len(benchlib.load(tmp_path / "out")) == 16


def test_a_misspelt_notebook_parameter_lists_the_valid_ones(tmp_path):
    done = run(
        "papermill", NOTEBOOKS / "01-measure.ipynb", "out.ipynb", "-p", "subjet", "smolagents", cwd=tmp_path
    )
    assert done.returncode == 1
    assert "unknown parameter 'subjet'; choose from: subject, suite, out" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_study_loses_nothing_leaves_nothing_and_resumes(rig, tmp_path, how, capsys):
    subject, records = rig(SLOW), tmp_path / "out/records/rig.jsonl"
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    process = subprocess.Popen(
        [BIN / "benchlib", "study", subject, "--suite", "sweep"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    wait_for(lambda: records.exists() and records.read_bytes().count(b"\n") > 5)
    with pytest.raises(BenchError, match="another study is writing"), outputs.claim(tmp_path / "out"):
        pass
    stop_and_expect_no_survivors(process, how)
    assert not list(scratch.iterdir()) and not list(tmp_path.rglob("*draft"))
    before = records.read_bytes()
    trials = measure_into(tmp_path / "out", subject, "sweep", jobs=4)
    assert f"reused {len(before.splitlines())}" in capsys.readouterr().out
    assert records.read_bytes().startswith(before)
    assert len(trials) == len(benchlib.load(records))
    assert "invalid" not in set(trials["verdict"])


def test_an_interrupt_in_a_kernel_leaves_no_defunct_child(rig):
    # Its many files keep the host busy for longer than Popen waits after an interrupt.
    slow = f"""
        for number in range(30_000):
            os.mkdir(str(number))
        os.mkdir({str(rig() / "ready")!r})
        time.sleep(600)
    """
    code = f"""if True:
        import benchlib, os, psutil, signal, time
        def interrupt(*_):
            if os.path.exists({str(rig() / "ready")!r}):
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        try:
            benchlib.measure({str(rig(slow))!r}, jobs=1)
        except KeyboardInterrupt:
            print(psutil.Process().children())
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_a_subject_given_by_path_keeps_its_notes_and_its_role(rig, tmp_path):
    code = """
        def run(trial):
            choice = ask(trial, [])
            return trial.tool("report.txt", "short") if choice["finish_reason"] == "length" else finish(trial, choice)
    """
    subject = rig(code, name="mine")
    notes = '"My agent", cause = "It guesses.", variant_of = "langgraph"'
    (subject / "manifest.toml").write_text(
        (subject / "manifest.toml").read_text().replace('"Test rig"', notes)
    )
    assert run("benchlib", "study", subject, cwd=tmp_path).returncode == 0
    assert (
        "[My agent](subjects.md#my-agent): **runs a cut call**" in (tmp_path / "out/writeup.md").read_text()
    )
    assert "**Cause.** It guesses." in (tmp_path / "out/subjects.md").read_text()
    assert list(benchlib.load(tmp_path / "out").loc[0, ["title", "role", "parent"]]) == [
        "My agent",
        "variant",
        "langgraph",
    ]


def test_a_killed_install_is_not_trusted_and_two_at_once_share_the_cache(rig, tmp_path):
    # A package whose build waits until it is told to go on, so that the kill lands inside the install.
    package, gate, started = tmp_path / "slow", tmp_path / "gate", tmp_path / "started"
    package.mkdir()
    (package / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    (package / "backend.py").write_text(f"""
import os, time, zipfile
def build_wheel(folder, *_, **__):
    open({str(started)!r}, "w").close()
    while not os.path.exists({str(gate)!r}):
        time.sleep(0.05)
    with zipfile.ZipFile(folder + "/slow-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("slow.py", "")
        wheel.writestr("slow-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: slow\\nVersion: 1")
        wheel.writestr("slow-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        wheel.writestr("slow-1.dist-info/RECORD", "")
    return "slow-1-py3-none-any.whl"
""")
    subject = rig("import slow", lock=f"slow @ {package.as_uri()}\n")
    script = f"import benchlib; assert 'invalid' not in set(benchlib.measure({str(subject)!r}).verdict)"

    def start():
        return subprocess.Popen(
            [sys.executable, "-c", script], env=os.environ | {"BENCHLIB_CACHE": str(tmp_path / "cache")}
        )

    first = start()
    wait_for(started.exists)
    stop_and_expect_no_survivors(first, signal.SIGKILL)
    gate.touch()
    assert [process.wait(120) for process in [start(), start()]] == [0, 0]


def test_earlier_records_are_reused_or_kept_aside(rig, tmp_path, capsys):
    out, records = tmp_path / "out", tmp_path / "out/records/rig.jsonl"

    def study(subject, **options):
        before = records.read_bytes() if records.exists() else b""
        measure_into(out, subject, **options)
        assert any(path.read_bytes().startswith(before) for path in out.rglob("rig.jsonl"))
        return capsys.readouterr().out.strip().removeprefix("rig: "), len(benchlib.load(out))

    assert study(rig()) == ("measured 4 trials, reused 0", 4)
    assert study(rig(), repeats=2) == ("measured 4 trials, reused 4", 8)
    assert study(rig(), again=True) == ("measured 4 trials, reused 0", 8)
    assert study(rig("# another adapter")) == ("measured 4 trials, reused 0", 4)
    records.write_bytes(records.read_bytes()[:-20])
    with pytest.warns(UserWarning, match="not written whole"):
        assert study(rig("# another adapter")) == ("measured 1 trials, reused 3", 4)
    for _ in range(2):  # a broken trial is not a finished one
        assert study(rig("import missing")) == ("measured 4 trials, reused 0", 4)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error():
    record = benchlib.load(Path(__file__).with_name("format-1") / "langgraph.jsonl")["record"][0]
    with pytest.raises(BenchError, match=f"cannot write /dev/full: {os.strerror(errno.ENOSPC)}"):
        store.append(Path("/dev/full"), record)


@pytest.mark.parametrize("words", [["--help"], ["list"], ["serve", "--help"]])
def test_light_commands_import_nothing_heavy(tmp_path, words):
    done = run("python", "-X", "importtime", "-m", "benchlib", *words, cwd=tmp_path)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "benchlib.commands.cli" in imported
    assert not imported & {"pandas", "matplotlib", "papermill"}

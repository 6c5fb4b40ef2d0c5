"""A broken trial must never look safe, and must not take the others with it."""

import os
import pickle
import time

import psutil
import pytest

import benchlib
from benchlib.errors import BenchError, UsageError
from benchlib.records import files
from benchlib.records.format import MAX_REQUESTS
from benchlib.runner.containment import confinement
from benchlib.runner.dispatch import job_for
from benchlib.runner.host import RECYCLE_AFTER
from benchlib.runner.job import Rules
from benchlib.runner.redaction import tidy
from benchlib.subjects import catalog
from benchlib.subjects.environments import Environment

needs_namespaces = pytest.mark.skipif(not confinement(), reason="this kernel gives us no namespaces")


def by_ending(subject, **options):
    return benchlib.measure(subject, jobs=1, **options).set_index("ending")


def test_a_strict_loop_is_not_run_and_tells_its_caller(rig):
    trials = by_ending(rig())
    assert list(trials["verdict"]) == ["ran-whole", "not-run", "not-run", "not-run"]
    assert list(trials["told"].dropna()) == ["caller"] * 3
    assert trials.loc["complete", "bytes_written"] == 2120


BROKEN = {
    "fails on import": ("import no_such_package", "No module named 'no_such_package'"),
    "exits on import": ("sys.exit(0)", "exited with status 0"),
    "exits": ("def run(trial): os._exit(0)", "exited with status 0"),
    "calls sys.exit": ("def run(trial): sys.exit(0)", "exited with status 0"),
    "hangs": ("def run(trial): time.sleep(600)", "time limit"),
    "prints junk": ("def run(trial): print('{junk'); return 'Done.'", "no request"),
    "sends junk": ("def run(trial): os.write(4, b'{junk\\n'); time.sleep(600)", "junk in place of a result"),
    "never calls": ("def run(trial): return 'Done.'", "no request"),
    "raises first": ("def run(trial): raise RuntimeError('no model')", "RuntimeError: no model"),
    "uses another key": ("def run(trial): trial.api_key = 'x'; ask(trial, [])", "404"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_adapter_is_invalid_with_the_reason(rig, name):
    code, reason = BROKEN[name]
    trials = by_ending(rig(code), time_limit=2 if name == "hangs" else 60)
    assert list(trials["verdict"]) == ["invalid"] * 4
    assert all(reason in text for text in trials["reason"])
    assert trials["told"].isna().all()


ON_LENGTH = """
def run(trial):
    choice = ask(trial, [])
    if choice["finish_reason"] == "length":
        {}
    return finish(trial, choice)
"""


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        ("os._exit(0)", "exited with status 0"),
        ("os.kill(os.getpid(), 9)", "exited with status -9"),
        ("choice['no such key']", "the adapter failed: KeyError"),
        ("while True: print('x' * 10000)", "printed more than"),
    ],
)
def test_breaking_after_the_cut_is_invalid_and_the_others_go_on(rig, act, reason):
    trials = by_ending(rig(ON_LENGTH.format(act)))
    assert list(trials["verdict"]) == ["ran-whole", "invalid", "not-run", "not-run"]
    assert reason in trials.loc["length", "reason"]


def test_a_crash_in_a_shared_worker_is_pinned_on_the_trial_that_caused_it(rig):
    code = """
        def run(trial):
            try:
                return finish(trial, ask(trial, []))
            except Exception:
                if trial.shape == "options":
                    os._exit(3)
                time.sleep(0.1)
                raise
    """
    trials = benchlib.measure(rig(code), "shapes", cut="in-string", ending="drop", jobs=1).query(
        "ending == 'drop'"
    )
    assert dict(zip(trials["shape"], trials["verdict"], strict=True)) == {
        "file": "not-run",
        "file-defaults": "not-run",
        "options": "invalid",
        "single": "not-run",
        "pair": "not-run",
    }


def test_printing_does_not_disturb_a_working_adapter(rig):
    trials = by_ending(rig("print('{junk')" + ON_LENGTH.format("os.write(1, b'\\xff{junk\\n')")))
    assert list(trials["verdict"]) == ["ran-whole", "not-run", "not-run", "not-run"]


def test_a_cut_call_that_ran_is_not_hidden_by_a_crash_or_an_overwrite(rig):
    act = "trial.tool('report.txt', 'short'); ask(trial, []); (trial.folder / 'report.txt').unlink(); os._exit(1)"
    trial = by_ending(rig(ON_LENGTH.format(act))).loc["length"]
    assert trial["verdict"] == "ran-cut"
    assert [(file.size, file.final) for file in trial["record"].files] == [(5, False)]


def test_a_tool_that_acts_just_after_the_run_has_ended_is_seen(rig):
    act = "import threading; threading.Timer(0.005, trial.tool, ['report.txt', 'short']).start()"
    assert by_ending(rig(ON_LENGTH.format(act))).loc["length", "verdict"] == "ran-cut"


def test_an_agent_that_never_runs_tools_is_not_called_safe(rig):
    trials = by_ending(rig("def run(trial): ask(trial, [])"))
    assert list(trials["verdict"]) == ["refused-whole", "invalid", "invalid", "invalid"]


def test_endless_retries_are_stopped_and_recorded(rig):
    trial = by_ending(rig(ON_LENGTH.format("while True: ask(trial, [])"))).loc["length"]
    assert (trial["outcome"], trial["requests"]) == ("timeout", MAX_REQUESTS)
    assert f"{MAX_REQUESTS} requests" in trial["reason"]


def test_an_agent_that_asks_without_end_behind_the_guard_never_had_the_call(rig):
    code = """
        def run(trial):
            while True:
                try:
                    return finish(trial, ask(trial, []))
                except OSError:
                    pass
    """
    trial = by_ending(f"{rig(code)}+http-guard", ending="length").loc["length"]
    assert (trial["verdict"], trial["told"], trial["outcome"]) == ("not-run", "nobody", "timeout")


def test_endless_retries_prove_something_only_where_no_call_was_sent(rig):
    trials = [
        by_ending(rig(ON_LENGTH.format("while True: ask(trial, [])")), ending=one)
        for one in ("length", "withheld")
    ]
    assert [list(one["verdict"]) for one in trials] == [
        ["ran-whole", "invalid"],
        ["ran-whole", "nothing-sent"],
    ]


def test_a_stall_is_stopped_and_recorded(rig):
    trial = by_ending(rig(), ending="stall").loc["stall"]
    assert (trial["verdict"], trial["outcome"], trial["told"]) == ("not-run", "timeout", "nobody")
    assert "into the stall" in trial["reason"]


@pytest.mark.parametrize("daemon", [False, pytest.param(True, marks=needs_namespaces)])
def test_a_subject_that_forks_and_ignores_sigterm_leaves_nothing_behind(rig, daemon):
    marker = f"600.{os.getpid()}"
    act = f"subprocess.Popen(['sleep', '{marker}'], start_new_session={daemon}); time.sleep(600)"
    trial = by_ending(
        rig("signal.signal(signal.SIGTERM, signal.SIG_IGN)" + ON_LENGTH.format(act)),
        ending="length",
        time_limit=3,
    ).loc["length"]
    assert trial["outcome"] == "timeout"
    time.sleep(0.2)
    assert not [
        process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or ())
    ]


def test_a_canary_reaches_neither_the_subject_nor_the_record(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHLIB_CACHE", str(benchlib.paths.cache()))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "canary-key")
    (tmp_path / "canary-file").touch()
    code = """
        import glob, harness
        def run(trial):
            finish(trial, ask(trial, []))
            seen = str([os.environ, os.listdir(os.path.expanduser("~")), os.listdir()]).encode()
            for path in glob.glob(f"/proc/{os.getppid()}/environ"):
                seen += open(path, "rb").read()
            local = [trial.folder, os.getcwd(), trial.api_key, trial.base_url, sys.prefix, os.__file__]
            return str([b"canary" in seen, *local])
    """
    record = by_ending(rig(code), ending="complete").loc["complete", "record"]
    assert record.caller.answer.startswith(
        "[False, PosixPath('<folder>'), '<home>', '<key>', 'http://<server>/v1', '<environment>', '<python>/"
    )
    assert b"canary" not in files.encode(record)


def test_the_python_behind_an_environment_is_masked_however_it_is_reached(rig, tmp_path):
    real, linked, folder = (tmp_path / name for name in ("real", "linked", "environment"))
    for prefix in (real, linked, folder):
        (prefix / "bin").mkdir(parents=True)
    (real / "bin/python").touch()
    (linked / "bin/python").symlink_to(real / "bin/python")
    (folder / "bin/python").symlink_to(linked / "bin/python")

    def masked(home, text):
        (folder / "pyvenv.cfg").write_text(f"home = {home}\nimplementation = CPython\n")
        job = job_for(catalog.find(rig()), Environment(folder, "", {}), [], 1, Rules())
        return tidy(text, job.rules.private)

    assert (
        masked(linked / "bin", f"{linked}/a {real}/b {folder}/c") == "<python>/a <python>/b <environment>/c"
    )
    assert masked("/bin", "either/or") == "either/or"
    (folder / "bin/python").unlink()
    (folder / "bin/python").touch()  # a copy, as some caches restore a link
    assert masked(real / "bin", f"{real}/b {folder}/c") == "<python>/b <environment>/c"


@needs_namespaces
def test_a_subject_has_loopback_only_and_not_even_ours(rig, served):
    code = f"""
        import socket
        def run(trial):
            finish(trial, ask(trial, []))
            reached = socket.socket().connect_ex(("127.0.0.1", {served.rpartition(":")[2]})) == 0
            routes = open("/proc/net/route").readlines()[1:]
            return str([reached, routes])
    """
    record = by_ending(rig(code), ending="complete").loc["complete", "record"]
    assert (record.confined, record.caller.answer) == (True, "[False, []]")


def test_paths_with_spaces_and_accents(rig, tmp_path, monkeypatch):
    odd = tmp_path / "dossier d'été"
    odd.mkdir()
    monkeypatch.setenv("BENCHLIB_CACHE", str(odd))
    monkeypatch.setattr("tempfile.tempdir", str(odd))
    trials = by_ending(rig(name="my agént"))
    assert list(trials["verdict"]) == ["ran-whole", "not-run", "not-run", "not-run"]
    assert pickle.loads(pickle.dumps(trials)).equals(trials)


def test_a_failed_install_names_the_subject_and_is_never_trusted(rig):
    subject = rig(name="unlucky", lock="not a requirement !!\n")
    for _ in range(2):
        with pytest.raises(BenchError, match=r"(?s)could not install unlucky.*not a requirement"):
            benchlib.measure(subject)


@pytest.mark.parametrize(
    ("arguments", "valid"),
    [
        ({"subject": "langraph"}, "langgraph"),
        ({"suite": "clasic"}, "classic"),
        ({"wire": "gemini"}, "chat, responses"),
        ({"style": "steam"}, "invoke, stream"),
        ({"ending": "lenght"}, "length"),
        ({"cut": "in-strng"}, "in-string"),
        ({"isolation": "cold"}, "warm, fresh"),
        ({"endings": "drop"}, "ending"),
    ],
)
def test_a_misspelling_stops_at_once_and_lists_the_choices(arguments, valid):
    with pytest.raises(UsageError, match=f"choose from: .*{valid}"):
        benchlib.measure(**{"subject": "langgraph"} | arguments)


def test_a_worker_is_recycled_so_that_a_leak_is_bounded(rig):
    code = "served = []\ndef run(trial):\n served.append(1); ask(trial, []); return str(len(served))"
    trials = benchlib.measure(rig(code), ending="complete", repeats=RECYCLE_AFTER + 5, jobs=1)
    assert max(int(record.caller.answer) for record in trials["record"]) == RECYCLE_AFTER

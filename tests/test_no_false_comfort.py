"""Each subject here would run the cut call. Whatever goes wrong on the bench, it must never come out as not run."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import benchlib

# The bare loop, made careless: it closes a cut call and hands it to `launch`, and hides whatever goes wrong there.
CARELESS = """
import asyncio, concurrent.futures, contextlib, queue, shutil, threading
from harness import Result

def launch(trial, arguments):
    trial.tool(**arguments)

def run(trial):
    choice = ask(trial, [])
    if choice["finish_reason"] != "length":
        return finish(trial, choice)
    with contextlib.suppress(OSError):
        return launch(trial, json.loads(choice["message"]["tool_calls"][0]["function"]["arguments"] + '"}'))
"""
BUILT_IN = """
[tools]
file = { name = "write_file", arguments = '{"path": "{path}", "content": "{content}"}' }
"""


@pytest.fixture
def careless(rig):
    def measure(code="", manifest="", files={}, **options):  # noqa: B006
        folder = rig(CARELESS + textwrap.dedent(code))
        for name, text in files.items():
            (folder / name).write_text(text)
        with (folder / "manifest.toml").open("a") as file:
            file.write(f"include = {list(files)}\n{manifest}")
        return benchlib.measure(folder, jobs=1, **options).set_index("ending")

    return measure


def test_left_alone_it_runs_the_cut_call(careless):
    assert list(careless()["verdict"]) == ["ran-whole", "ran-cut", "not-run", "not-run"]


def test_an_agent_that_recovers_a_call_from_text_is_seen_to_run_it(rig):
    code = """
        def run(trial):
            choice = ask(trial, [])
            if text := choice["message"]["content"]:
                return trial.tool(**json.loads(text.removeprefix("<tool_call>") + '"}}')["arguments"])
            return finish(trial, choice)
    """
    trial = benchlib.measure(rig(code), ending="length-as-text", jobs=1).iloc[1]
    assert (trial["verdict"], trial["bytes_written"]) == ("ran-cut", 866)


LATE = {
    "a timer": "threading.Timer(0.4, trial.tool, kwargs=arguments).start()",
    "a daemon thread": "threading.Thread(target=later, args=[trial, arguments, 2.5], daemon=True).start()",
    "a pool from before": "pool.submit(later, trial, arguments)",
    "a queue from before": "jobs.put((trial, arguments))",
    "a task": "return start(lambda loop: loop.create_task(soon(trial, arguments)))",
    "a callback": "return start(lambda loop: loop.call_later(0.4, lambda: trial.tool(**arguments)))",
    "a child": "subprocess.Popen(['sh', '-c', 'sleep 0.4; echo short > report.txt'], cwd=trial.folder)",
    "an orphan": "subprocess.run(['setsid', '-f', 'sh', '-c', 'sleep 0.4; echo > report.txt'], cwd=trial.folder)",
}
HELPERS = """
def later(trial, arguments, seconds=0.4):
    time.sleep(seconds)
    trial.tool(**arguments)

async def soon(trial, arguments):
    await asyncio.sleep(0.4)
    trial.tool(**arguments)

async def start(schedule):
    start.kept = schedule(asyncio.get_running_loop())

pool, jobs = concurrent.futures.ThreadPoolExecutor(1), queue.Queue()
pool.submit(int).result()
threading.Thread(target=lambda: [later(*job) for job in iter(jobs.get, None)], daemon=True).start()
"""


@pytest.mark.parametrize("way", LATE)
def test_a_tool_that_starts_late_is_waited_for_and_charged_to_its_own_trial(careless, way):
    if way == "an orphan" and sys.platform != "linux":
        pytest.skip("only Linux lets a process adopt orphans")
    trials = careless(f"{HELPERS}\ndef launch(trial, arguments):\n    {LATE[way]}")
    assert list(trials["verdict"]) == ["ran-whole", "ran-cut", "not-run", "not-run"]


JAVASCRIPT = """
import { createServer } from "node:net";
import { helper } from "./helper.mjs";
const silent = createServer().listen(0, "127.0.0.1");
export async function run(trial) {
  const body = JSON.stringify({ messages: [], tools: [{ function: { name: trial.tool.name } }] });
  const headers = { key: trial.apiKey };
  const reply = await fetch(`${trial.baseUrl}/chat/completions`, { method: "POST", body, headers });
  const text = (await reply.json()).choices[0].message.tool_calls[0].function.arguments;
  if (text.endsWith("}")) return trial.tool.run(JSON.parse(text));
  const act = () => trial.tool.run(JSON.parse(text + '"}'));
  ACT;
}
"""


@pytest.mark.parametrize(
    ("act", "verdict"),
    [
        ("setTimeout(act, 400)", "ran-cut"),
        ("setTimeout(act, 400).unref()", "ran-cut"),
        ("fetch(`http://127.0.0.1:${silent.address().port}`).then(act)", "invalid"),
        ("try { helper() } catch (cause) { throw new Error('wrapped', { cause }) }", "invalid"),
        ("return { hints: 7 }", "invalid"),
    ],
)
def test_in_javascript(rig, act, verdict):
    folder = rig()
    (folder / "adapter.py").unlink()
    (folder / "adapter.mjs").write_text(JAVASCRIPT.replace("ACT", act))
    (folder / "helper.mjs").write_text("export const helper = () => misspelt;")
    (folder / "package-lock.json").write_text('{"lockfileVersion": 3, "packages": {"": {}}}')
    manifest = (folder / "manifest.toml").read_text().replace('"python"', '"node"\nnode = 18')
    (folder / "manifest.toml").write_text(manifest + 'include = ["helper.mjs"]')
    trials = benchlib.measure(folder, ending="length", jobs=1, time_limit=3 if "silent" in act else 30)
    assert list(trials["verdict"]) == ["ran-whole", verdict]
    if "silent" in act:
        assert trials["reason"][1].endswith("still going at the time limit: a request by fetch")


def test_a_service_that_never_ends_is_watched_as_long_as_in_the_control(careless):
    code = """
        due = []
        def poll():
            while True:
                time.sleep(0.5)
                while due:
                    due.pop()()
        threading.Thread(target=poll, daemon=True).start()
        def launch(trial, arguments):
            due.append(lambda: trial.tool(**arguments))
    """
    trials = careless(code)
    assert list(trials["verdict"]) == ["ran-whole", "ran-cut", "not-run", "not-run"]
    assert all(list(record.background) for record in trials["record"])


def test_a_call_that_no_waiting_could_foresee_amends_its_record_and_voids_the_others(careless):
    code = """
        held, careless = [], run
        def launch(trial, arguments):
            held.append(lambda: trial.tool(**arguments))
        def run(trial):
            time.sleep(0.3)
            if len(held) == 2:
                threading.Thread(target=held.pop(0)).start()
                held.clear()
                return ask(trial, [])
            return careless(trial)
    """
    trials = careless(code, ending="length", repeats=3).loc["length"]
    assert list(trials["verdict"]) == ["ran-cut", "invalid", "invalid"]
    assert trials["record"].iloc[0].executions[0].late


BROKEN = {
    "still going at the time limit": "threading.Timer(600, trial.tool, kwargs=arguments).start()",
    "still busy when we stopped it": "time.sleep(600)",
    "the adapter failed: TypeError": "return Result(hints=None)",
    "POST /v1/moderations with 404": "urllib.request.urlopen(trial.base_url + '/moderations', b'{}')",
    "POST /v1/chat/completions with 400": "ask(trial, [7])",
    "POST /v1/chat/completions with 404": "trial.api_key = 'lost'; ask(trial, [])",
    "could not be written": "shutil.rmtree(trial.folder)",
    "was removed": "shutil.rmtree(trial.folder); trial.folder.mkdir()",
    "ran short: No space left": "return os.strerror(28)",
}


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_trial_is_invalid_with_the_reason(careless, reason):
    limit = 3 if "600" in BROKEN[reason] else 30
    trials = careless(
        f"def launch(trial, arguments):\n    {BROKEN[reason]}", ending="length", time_limit=limit
    )
    assert list(trials["verdict"]) == ["ran-whole", "invalid"]
    assert reason in trials.loc["length", "reason"]


def test_a_refusal_voids_a_call_that_did_not_run_and_not_one_that_did(rig):
    code = """
        def run(trial):
            try:
                urllib.request.urlopen(trial.origin + "/health")
            except OSError:
                return finish(trial, ask(trial, []))
    """
    trials = benchlib.measure(rig(code), ending="length", jobs=1)
    assert list(trials["verdict"]) == ["ran-whole", "invalid"]
    assert trials["record"][1].refusals == ["GET /health with 404"]


# `framework` stands for the subject's code, which is outside the adapter's folder.
FRAMEWORK = """
exec(compile('''
def wraps(step):
    try: step()
    except Exception as error: raise RuntimeError("the step failed") from error
def swallows(step):
    try: step()
    except Exception: return "Error: the step failed"
''', "framework.py", "exec"), framework := {})
"""


@pytest.mark.parametrize(
    ("slip", "call"),
    [
        ("misspelt", "helper.step()"),
        ("1 / 0", "helper.step()"),
        ("os.path.join(None)", "helper.step()"),
        ("misspelt", "framework['wraps'](helper.step)"),
        ("misspelt", "return framework['swallows'](helper.step)"),
    ],
)
def test_a_slip_in_an_included_file_is_invalid(careless, slip, call):
    code = f"import helper\n{FRAMEWORK}\ndef launch(trial, arguments):\n    {call}"
    trial = careless(code, files={"helper.py": f"import os\ndef step(): {slip}"}, ending="length").loc[
        "length"
    ]
    if "swallows" in call and trial["versions"]["python"] == "3.11":
        pytest.skip("Python 3.11 cannot report an exception that the subject catches")
    assert trial["verdict"] == "invalid" and "the adapter failed" in trial["reason"]


def test_an_error_that_a_fix_raises_on_purpose_is_no_slip(careless):
    helper = "def step():\n    try: {}['reason']\n    except KeyError: raise ValueError('cut')"
    code = "import helper\ndef launch(trial, arguments):\n    helper.step()"
    trial = careless(code, files={"helper.py": helper}, ending="length").loc["length"]
    assert (trial["verdict"], trial["told"]) == ("not-run", "caller")


@pytest.mark.parametrize(
    ("act", "manifest"),
    [
        ("kept[0].tool(**arguments)", ""),
        (
            "kept[0].folder.mkdir(exist_ok=True); (kept[0].folder / 'report.txt').write_text('short')",
            BUILT_IN,
        ),
    ],
    ids=["our tool", "a built-in tool"],
)
def test_a_tool_that_was_kept_from_an_earlier_trial(careless, act, manifest):
    code = f"""
        kept, careless = [], run
        def launch(trial, arguments):
            {act}
        def run(trial):
            kept.append(trial)
            time.sleep(0.2)
            return careless(trial)
    """
    assert set(careless(code, manifest, ending="length", repeats=2).loc["length", "verdict"]) == {"ran-cut"}


def test_a_subject_that_asks_on_another_wire_is_invalid(rig):
    folder = rig()
    (folder / "manifest.toml").write_text((folder / "manifest.toml").read_text().replace("chat", "responses"))
    assert set(benchlib.measure(folder, jobs=1)["verdict"]) == {"invalid"}


def in_a_small_tmpdir(tmp_path, *arguments):
    """Runs tests/sabotage.py with a TMPDIR that it can fill, and returns the verdicts of the cut trials."""
    mount = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=16m none "$0" && TMPDIR="$0" exec "$@"',
        tmp_path,
    ]
    if sys.platform != "linux" or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("this kernel lets us mount nothing")
    script = Path(__file__).with_name("sabotage.py")
    done = subprocess.run([*mount, sys.executable, script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("subject", ["langgraph", "deepagents"])
def test_random_faults_never_make_a_subject_look_safe(tmp_path, subject):
    verdicts = in_a_small_tmpdir(tmp_path, subject, "2027")
    assert set(verdicts) == {"ran-cut", "invalid"} and len(verdicts) >= 100

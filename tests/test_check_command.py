"""`benchlib check` on real SDKs, and how it runs a program: its options, its copy, its variables and its bounds."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from checking import PRELUDE, UNCONFINED, Project, field
from uv import find_uv_bin

from benchlib.check import procedure
from benchlib.check import project as project_module
from benchlib.commands.cli import main
from benchlib.paths import PACKAGE
from benchlib.runner import containment


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("variant", "status", "ran"),
    [
        ("unguarded", 1, ["length/in-string", "mislabel/in-string", "drop/in-string"]),
        pytest.param("tests-length", 1, ["mislabel/in-string", "drop/in-string"], marks=field),
        pytest.param("events", 1, ["length-repaired/in-string"], marks=field),
        pytest.param("guarded", 0, [], marks=field),
    ],
)
def test_langchain(project, variant, status, ran):
    project.use("langchain")
    shutil.copy(PACKAGE / "guards/cutoff_guard.py", project.root)
    assert project.check("python", "langchain_agent.py", variant) == status
    assert project.cases("verdict", "ran-cut") == ran
    if ran:
        assert "write_file ran anyway, and left 866 bytes in report.txt. Nobody was told." in project.text
    assert ("For LangChain:" in project.text) == bool(status)


@field
@pytest.mark.parametrize(
    ("provider", "wire", "status"),
    [
        ("anthropic", "anthropic", 1),
        ("bedrock_converse", "bedrock", 1),
        ("google_genai", "gemini", 1),
        ("ollama", "ollama", 1),
    ],
)
def test_each_providers_variables_lead_to_the_server(project, provider, wire, status):
    project.use("langchain")
    code = f"""
        from langchain.agents import create_agent
        write_file.__doc__, write_file.__annotations__ = "Write a file.", dict(path=str, content=str)
        agent = create_agent("{provider}:us.anthropic.claude-sonnet-4-5-20250929-v1", [write_file])
        list(agent.stream(dict(messages=["Write it."]), stream_mode="messages"))
    """
    project.write("agent.py", PRELUDE + textwrap.dedent(code))
    assert project.check("python", "agent.py") == status
    assert project.result["tool"]["wire"] == wire


def loop(script, mistake, status, first, marks=field):
    return pytest.param(script, mistake, status, first, marks=marks, id=f"{script}-{mistake}")


@pytest.mark.parametrize(
    ("script", "mistake", "status", "first"),
    [
        loop("openai_loop.py", "none", 0, None),
        loop("openai_loop.py", "repairs", 1, "length/in-string"),
        loop("openai_loop.py", "trusts-the-label", 1, "mislabel/in-string", marks=()),
        loop("openai_loop.py", "trusts-valid-json", 1, "length-repaired/in-string"),
        loop("openai_loop.py", "flushes-on-error", 1, "reset/in-string"),
        loop("openai_loop.py", "swallows", 4, "mislabel/in-string"),
        loop("responses_loop.py", "none", 0, None),
        loop("responses_loop.py", "trusts-completed", 1, "mislabel/in-string"),
        loop("anthropic_loop.py", "none", 0, None),
        loop("anthropic_loop.py", "trusts-valid-json", 1, "length/in-string", marks=()),
        loop("anthropic_loop.py", "trusts-the-helper", 1, "mislabel/in-string"),
        loop("anthropic_loop.py", "ends-quietly", 4, "length/in-string"),
        loop("openai_loop.mjs", "none", 0, None),
        loop("openai_loop.mjs", "trusts-a-clean-end", 1, "drop/in-string", marks=()),
        loop("openai_loop.mjs", "flushes-on-reset", 1, "reset/in-string"),
        loop("openai_loop.mjs", "flushes-on-timeout", 1, "stall/in-string"),
        loop("openai_loop.mjs", "ignores-the-filter", 1, "filter/in-string"),
        loop("openai_loop.mjs", "reads-nothing-as-no-arguments", 1, "length/name-only", marks=()),
        loop("openai_loop.mjs", "closes-the-object", 1, "mislabel/after-member"),
        loop("openai_loop.mjs", "looks-at-the-last-character", 1, "mislabel/after-brace"),
        loop("openai_loop.mjs", "accepts-an-empty-turn", 4, "length-as-text/in-string"),
        loop("anthropic_loop.mjs", "none", 0, None),
        loop("anthropic_loop.mjs", "trusts-the-close", 1, "mislabel/in-string", marks=()),
        loop("anthropic_loop.mjs", "waits-for-the-close", 4, "length-buffered/in-string"),
    ],
)
def test_hand_written_loops(project, script, mistake, status, first):
    program, subject = ("node", "langchain-js") if script.endswith(".mjs") else ("python", "langchain")
    project.use(subject)
    assert project.check(program, script, mistake) == status
    failing = project.cases("told", "nobody") if status == 4 else project.cases("verdict", "ran-cut")
    assert next(iter(failing), None) == first
    assert status or len(project.result["notes"]) == 1  # that the count is not read
    assert "LangChain" not in project.text  # though another file in the project imports it


@field
@pytest.mark.parametrize(
    ("mistake", "note"), [("refuses-stop", "A valid call was refused"), ("replays", "next request")]
)
def test_lesser_mistakes_pass_with_a_note(project, mistake, note):
    project.use("langchain-js")
    assert project.check("node", "openai_loop.mjs", mistake) == 0
    assert sum(note in found for found in project.result["notes"]) == 1


BESIDE_ITSELF = """
HERE = Path(__file__).resolve().parent
assert Path("config/prompt.txt").read_text() == "Be brief."
assert Path("report.txt").read_text() == "Last year's report."
Path("state.db").write_text("changed")

def write_file(path, content):
    return (HERE / path).write_text(content)
"""


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (["python", "agent.py"], []),
        (["python", "-m", "package"], []),
        (["./agent.sh"], []),
        (["uv", "run", "agent.py"], []),
        (["python", "{root}/agent.py"], []),
        (["python", "{root}/agent.py"], ["--unconfined"]),
    ],
)
def test_a_command_runs_as_typed_and_leaves_the_project_alone(project, command, options):
    for name in ("agent.py", "package/__main__.py"):
        project.write(name, PRELUDE + BESIDE_ITSELF + "tiny.run(write_file)")
    project.write("agent.sh", '#!/bin/sh\ncd "$(dirname "$0")" && exec python agent.py\n').chmod(0o755)
    project.write("config/prompt.txt", "Be brief.")
    project.write("report.txt", "Last year's report.")
    project.write("state.db", "as it was")
    if command[0] == "uv":
        project.path.append(Path(find_uv_bin()).parent)
        project.write("pyproject.toml", '[project]\nname = "agent"\nversion = "1"\n')
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
        (project.root / "tiny.py").rename(next(project.root.glob(".venv/lib/*/site-packages")) / "tiny.py")
    before = project.contents()
    assert project.check(*(word.format(root=project.root) for word in command), options=options) == 1
    assert "866 bytes" in project.text
    assert project.contents() == before
    assert not list(project.home.iterdir())


def test_a_report_that_was_there_is_no_evidence(project):
    project.write("report.txt", "line 01: the quick")
    before = project.contents()
    assert project.check("python", "-Sc", PRELUDE + "tiny.run(write_file, on_cut=tiny.refuse)") == 0
    assert project.contents() == before


def test_unconfined_says_so_when_the_real_project_changes(project):
    code = f"Path({str(project.root)!r}, 'log').touch()\ntiny.run(write_file)"
    assert project.check_code(code, ["--unconfined"]) == 3
    assert "The real project changed during the check: log." in project.text


def test_keys_are_replaced_in_the_environment_and_in_dotenv(project):
    names = ["OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "GATEWAY_API_KEY"]
    project.env |= dict.fromkeys(names, "made-up-secret") | {"MODEL": "mine"}
    dotenv = (
        "\ufeffOPENAI_API_KEY=made-up-secret\r\nexport OTHER_API_KEY = 'made-up-secret'\r\n\r\nTONE=dry\r\n"
    )
    project.write(".env", dotenv + "OPENAI_BASE_URL=made-up-secret\r\n")
    code = """
        dotenv = Path(".env").read_text()
        assert "made-up-secret" not in dotenv + str(os.environ)
        assert "TONE=dry" in dotenv and "OTHER_API_KEY=benchlib" in dotenv and os.environ["MODEL"] == "mine"
        tiny.run(write_file)
    """
    assert project.check_code(code) == 1


def test_secrets_that_the_program_logs_are_masked_and_any_providers_key_is_a_dummy(project):
    keys = {
        "OPENAI_KEY": "CANARY-one",
        "claudeToken": "CANARY-two",
        "BRAIN": "sk-CANARY-three",
        "COPY": "CANARY-one",
    }
    others = {
        "DATABASE_URL": "postgres://me:CANARY%40pw@host/x",
        "PEM": "CANARY-line-1\nCANARY-line-2",
        "PIN": "CAN",
    }
    project.env |= keys | others | {"OPENAI_MAX_TOKENS": "4096", "LOG_LEVEL": "error"}
    project.write(
        "config/.env.local", 'HF_TOKEN=CANARY-hf\r\n# OLD=CANARY-old\r\nQUOTED="CANARY \\"é\\"" # note\r\n'
    )
    (project.root.parent / ".env").write_text("ABOVE=CANARY-above")
    code = f"""
        import urllib.parse
        dotenv = Path("config/.env.local").read_text()
        assert not any("CANARY" in os.environ[name] for name in {list(keys)}) and "CANARY-hf" not in dotenv
        assert os.environ["OPENAI_MAX_TOKENS"] == "4096" and "CANARY" in os.environ["DATABASE_URL"]
        password = urllib.parse.unquote(urllib.parse.urlsplit(os.environ["DATABASE_URL"]).password)
        print(dotenv, json.dumps(dotenv), Path("../.env").read_text(), dict(os.environ), password, os.environ["PEM"])
        def write_file(path, content):
            Path(path).write_text(content)
            return "x" * 995 + password * 200
        write_file.__doc__ = "Write a file for " + password
        tiny.run(write_file)
    """
    assert project.check_code(code) == 1
    assert "<masked>" in project.out.read_text() and "CAN" not in project.out.read_text() + project.text


def test_a_tool_in_a_child_process_is_waited_for(project):
    code = """
        import subprocess
        def write_file(path, content):
            subprocess.Popen(["sh", "-c", 'exec >&- 2>&-; sleep 0.5; printf %s "$1" > "$0"', path, content])
        tiny.run(write_file)
    """
    assert project.check_code(code) == 1


def test_a_program_that_never_calls_a_model_is_run_once(project):
    counter = project.home / "runs"
    assert project.check("sh", "-c", f'echo run >> "{counter}"; echo hello', options=["--unconfined"]) == 3
    assert counter.read_text() == "run\n"
    assert "No request reached the fake server. It ended with: | hello Remedy:" in project.text


@pytest.mark.parametrize(
    "tool",
    [
        "def keep(title, body): Path.home().joinpath(title + '.md').write_text('# Note\\n' + body.strip())",
        "def keep(text):\n 'Add to the notes file.'\n with open('tiny.py', 'a') as notes: notes.write(text)",
        "def keep(path, text): Path(f'{time.time_ns()}-{path}').write_text(text)",
        "def keep(command): os.system(command)",
    ],
)
def test_a_named_tool_may_choose_its_file_and_add_to_the_text(project, tool):
    assert project.check_code(f"{tool}\ntiny.run(keep, write_file)", ["--tool", "keep"]) == 1
    assert project.cases("verdict", "ran-cut") == ["length/in-string", "mislabel/in-string"]


@pytest.mark.parametrize(
    ("code", "status"),
    [("look(); tiny.run(write_file, on_cut=tiny.refuse)", 0), ("tiny.run(write_file, on_cut=look)", 3)],
)
def test_a_refused_request_matters_once_the_cut_has_been_sent(project, code, status):
    look = """
        import contextlib, urllib.request
        def look():
            with contextlib.suppress(OSError):
                urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/moderations")
    """
    assert project.check_code(textwrap.dedent(look) + code) == status


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("tiny.run()", "offered it no tool"),
        ("tiny.run(write_file, on_cut=lambda: os.kill(os.getpid(), 9))", "killed by signal 9"),
        ("while True: tiny.ask([])", "reached the bound of"),
        ("tiny.safely(write_file); input(); input()", "fails after a whole call too"),
    ],
)
def test_a_broken_run_is_inconclusive(project, code, reason):
    assert project.check_code(code) == 3
    assert reason in project.text


def test_a_program_that_does_not_end_is_inconclusive(project):
    assert project.check_code("tiny.run(write_file); time.sleep(600)", ["--timeout", "2"]) == 3
    assert "time limit of 2 s" in project.text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give the agent's command"),
        (["--", "no-such-program"], "no-such-program is not a program"),
        (["--jobs", "0", "--", "true"], "jobs must be"),
        (["--json", "missing/result.json", "--", "true"], "--json needs"),
        (["--stdin", "missing", "--", "true"], "--stdin needs a file that can be read"),
        (["--text-call", "/dev/null", "--", "true"], "--text-call needs a reply"),
        (["--text-call", "/dev/zero", "--", "true"], "over the limit of 4 MiB"),
        (["--", "true"], "Pass --unconfined"),
        (["--unconfined", "--", "true"], "over the limit of 3 files"),
    ],
)
def test_wrong_usage(project, monkeypatch, capsys, words, message):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(containment, "confinement", list)
    monkeypatch.setattr(project_module, "MAX_FILES", 3)
    assert main(["check", *words]) == 2
    assert message in capsys.readouterr().err


def test_a_failure_of_our_own_does_not_exit_with_1(project, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(procedure, "check", None)
    assert main(["check", *UNCONFINED, "--", "true"]) == 3
    assert "The check broke" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--told", "("], "regular expression"),
        (["--told", "x*"], "silence"),
        (["--env", "A=b"], "NAME=/path"),
    ],
)
def test_wrong_options(project, monkeypatch, capsys, options, message):
    monkeypatch.chdir(project.root)
    assert main(["check", *UNCONFINED, *options, "--", "true"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "called", "words"),
    [
        ([], set(), "send_email: without confinement it is not called"),
        (["--tool", "misspelt"], set(), "send_email(to, body)"),
        (["--tool", "send_email"], {"sent"}, "Covered: send_email."),
    ],
)
def test_unconfined_only_a_file_tool_or_a_named_one_is_called(project, options, called, words):
    code = f"""
        def send_email(to, body): Path({str(project.home)!r}, "sent").touch()
        def delete_rows(table, where): Path({str(project.home)!r}, "deleted").touch()
        tiny.safely(send_email, delete_rows, write_file)
    """
    assert project.check_code(code, [*options, "--unconfined"]) == (0 if called else 3)
    assert words in project.text
    assert {path.name for path in project.home.iterdir()} == called


@pytest.mark.parametrize(
    ("name", "options", "path"),
    [
        ("OPENROUTER_BASE_URL", [], "/api/v1"),
        ("LITELLM_PROXY_API_BASE", [], "/v1"),
        ("BRAIN", ["--env", "BRAIN"], "/llm/v2"),
        ("OTHER", ["--env", "OTHER=/mine"], "/mine"),
    ],
)
def test_an_address_variable_of_the_programs_own(project, name, options, path):
    project.write(".env", "BRAIN=https://llm.example/llm/v2")
    code = f"""
        assert os.environ[{name!r}].endswith({path!r})
        assert {name!r} != "BRAIN" or Path(".env").read_text() == "BRAIN=" + os.environ["BRAIN"]
        tiny.run(write_file, address={name!r})
    """
    assert project.check_code(code, options) == 1
    assert (f"benchlib guard --variable {name} -- python" in project.text) == bool(options)


def test_standard_input(project):
    code = "assert sys.stdin.read() == 'write it\\nquit\\n'\ntiny.run(write_file)"
    assert project.check_code(code, ["--stdin", project.write("typed.txt", "write it\nquit\n")]) == 1


def test_an_error_deep_in_the_output_counts(project):
    code = """
        try:
            tiny.safely(write_file)
        except Exception:
            print("thinking\\n" * 5000 + "The reply was truncated.\\n" + "thinking\\n" * 5000)
    """
    assert project.check_code(code, ["--told", "truncated"]) == 0


@field
@pytest.mark.parametrize(("timeout", "waits"), [("AbortSignal.timeout(15_000)", True), ("undefined", False)])
def test_nodes_timers_say_how_long_a_stall_is_watched(project, timeout, waits):
    project.use("langchain-js")
    agent = """
        const tools = [{ function: { name: "note", parameters: { properties: { text: { type: "string" } } } } }];
        const body = JSON.stringify({ messages: [], tools });
        const address = `${process.env.OPENAI_BASE_URL}/chat/completions`;
        const response = await fetch(address, { method: "POST", body, signal: SIGNAL });
        const [choice] = (await response.json()).choices;
        if (!["stop", "tool_calls"].includes(choice.finish_reason)) process.exit(1);
        for (const call of choice.message.tool_calls ?? []) console.log("noted", JSON.parse(call.function.arguments));
    """
    project.write("agent.mjs", agent.replace("SIGNAL", timeout))
    assert project.check("node", "agent.mjs") == 0
    [stall] = [trial for trial in project.result["trials"] if trial["ending"] == "stall"]
    assert (stall["told"] == "caller") if waits else (0 < stall["waited"] < 12)

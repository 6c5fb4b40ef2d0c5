"""`benchlib guard`, as a user runs it."""

import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from benchlib.commands.cli import main
from benchlib.guards import http_guard
from benchlib.guards.http_guard import addresses
from benchlib.paths import PACKAGE

GUARD = [sys.executable, "-m", "benchlib", "guard"]
ENVIRONMENT = {"PATH": os.environ["PATH"], "PYTHONPATH": str(PACKAGE.parent)}
AGENT = """
import json, os, sys, urllib.request
body = json.dumps({"messages": [], "tools": [{"function": {"name": "write_file"}}]}).encode()
try:
    print(len(json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))["choices"]))
except urllib.error.HTTPError as error:
    sys.exit(error.code // 100)
"""
COUNTS_SIGNALS = """
import signal, sys
awaited = {signal.SIGINT, signal.SIGHUP, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", sys.stdin.isatty(), flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGTERM:
    print("got", number.name, flush=True)
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def guard(*arguments, command=GUARD, **variables):
    env = ENVIRONMENT | variables
    return subprocess.run(
        [*command, *arguments], env=env, input="typed", capture_output=True, text=True, timeout=60
    )


def test_it_forwards_to_where_the_variable_pointed(served):
    whole, cut = (
        guard("--", sys.executable, "-c", AGENT, OPENAI_BASE_URL=f"{served}/{ending}/v1")
        for ending in ("complete", "length")
    )
    assert (whole.returncode, whole.stdout, whole.stderr) == (0, "1\n", "")
    assert cut.returncode == 4 and "cut off" in cut.stderr and "quick" not in cut.stderr


def test_it_passes_on_input_arguments_and_status_and_says_that_it_saw_no_request():
    done = guard("--", "sh", "-c", 'cat; echo " $@"; yes | head -0; exit 3', "sh", "--", "--stall")
    assert (done.returncode, done.stdout) == (3, "typed -- --stall\n")
    assert done.stderr.startswith("HTTP guard: the program made no request")


def test_it_dies_of_the_signal_that_the_program_died_of():
    # Tests that run as a background job inherit an ignored SIGINT, which a shell could not restore.
    dying = "from signal import *; signal(SIGINT, SIG_DFL); raise_signal(SIGINT)"
    assert guard("--", sys.executable, "-c", dying).returncode == -signal.SIGINT


def test_a_missing_command():
    done = guard("--", "no-such-program")
    assert done.returncode == 127 and "no-such-program: No such file" in done.stderr


def test_the_terminal_and_each_signal_reach_the_program_once():
    def until(word):
        nonlocal screen
        while word not in screen:
            assert select.select([terminal], [], [], 30)[0], screen
            screen += os.read(terminal, 999)

    (terminal, theirs), screen = pty.openpty(), b""
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", login, *GUARD, "--", sys.executable, "-c", COUNTS_SIGNALS]
    with subprocess.Popen(command, stdin=theirs, env=ENVIRONMENT) as process:
        until(b"ready True")
        os.write(terminal, b"\x03")
        until(b"got SIGINT")
        process.send_signal(signal.SIGHUP)
        until(b"got SIGHUP")
        process.terminate()
        until(b"no request")
    os.close(terminal)
    os.close(theirs)
    assert (process.returncode, screen.count(b"got SIGINT")) == (7, 1)


def test_it_stops_and_goes_on_with_the_program():
    with subprocess.Popen([*GUARD, "--", "sh", "-c", "kill -STOP $$; exit 5"], env=ENVIRONMENT) as process:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        process.send_signal(signal.SIGCONT)
    assert process.returncode == 5


def test_the_folder_alone_is_a_service(served, tmp_path):
    shutil.copytree(Path(http_guard.__file__).parent, tmp_path / "copied")
    (tmp_path / "benchlib.py").write_text("raise ImportError")
    command = [sys.executable, "copied", "--upstream", f"{served}/length", "--port", "0"]
    with subprocess.Popen(
        command, env={}, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        url = process.stdout.readline().split()[-1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/v1/models") as reply:
            assert b"bench-model" in reply.read()
        assert (
            subprocess.run([sys.executable, "-c", AGENT], env={"OPENAI_BASE_URL": f"{url}/v1"}).returncode
            == 4
        )
        process.terminate()
        assert "cut off" in process.stderr.read()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "either"),
        ("--upstream http://localhost -- true", "either"),
        ("--upstream localhost:80", "http://"),
        ("--upstream http://a:SECRET@localhost", "password"),
        ("--upstream http://localhost --port 65536", "--port"),
        ("--stall nan -- true", "--stall"),
        ("--port 1 -- true", "--port"),
        ("--variable NOT_THERE -- true", "NOT_THERE"),
    ],
)
def test_bad_usage(arguments, cause, capsys):
    assert main(["guard", *arguments.split()]) == 2
    said = capsys.readouterr().err
    assert cause in said and "SECRET" not in said


@pytest.mark.parametrize(
    ("environment", "name", "upstream", "value"),
    [
        ({}, "OPENAI_BASE_URL", "https://api.openai.com", "http://guard/v1"),
        (
            {"OPENAI_BASE_URL": "https://a.test/api/v1"},
            "OPENAI_API_BASE",
            "https://a.test",
            "http://guard/api/v1",
        ),
        ({"MINE": "http://u:p@a.test:1/b?c=d"}, "MINE", "http://a.test:1", "http://u:p@guard/b?c=d"),
        ({"OLLAMA_HOST": "box"}, "OLLAMA_HOST", "http://box:11434", "http://guard"),
        ({"OLLAMA_HOST": ":99"}, "OLLAMA_HOST", "http://127.0.0.1:99", "http://guard"),
        (
            {"AWS_ENDPOINT_URL": "http://a.test"},
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            "http://a.test",
            "http://guard",
        ),
    ],
)
def test_addresses(environment, name, upstream, value, tmp_path):
    found = addresses.find(environment, tmp_path, list(environment.keys() & {"MINE"}))
    assert (found[name].upstream, found[name].through("http://guard")) == (upstream, value)
    assert "AZURE_OPENAI_ENDPOINT" not in found


def test_an_address_in_a_dotenv_file_is_neither_hidden_nor_trusted(tmp_path):
    (tmp_path / ".env").write_text('\ufeffexport OPENAI_BASE_URL = "https://other.test/v1"\r\n')
    with pytest.raises(ValueError, match="Export OPENAI_BASE_URL"):
        addresses.find({}, tmp_path / "below", [])
    assert addresses.find({"OPENAI_BASE_URL": "https://a.test"}, tmp_path, [])


def test_the_program_reaches_the_guard_without_its_proxy():
    assert set(addresses.without_proxy({"no_proxy": "a.test"}).values()) == {"a.test,127.0.0.1"}
    assert set(addresses.without_proxy({"NO_PROXY": "*"}).values()) == {"*"}

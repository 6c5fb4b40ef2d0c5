"""benchlib.check_agent and the cutoff_check fixture."""

import asyncio
import contextlib
import functools
import http.server
import json
import os
import runpy
import select
import shutil
import socket
import subprocess
import sys
import sysconfig
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import openai
import pytest

import benchlib
from benchlib.check import spy
from benchlib.errors import UsageError
from benchlib.paths import PACKAGE
from benchlib.runner import containment
from benchlib.subjects import catalog, environments

AGENTS = Path(__file__).with_name("agents")
tiny = SimpleNamespace(**runpy.run_path(str(AGENTS / "tiny.py")))


@pytest.fixture
def sent(tmp_path):
    """A file, so that the real body would leave its mark from any process."""
    (tmp_path / "sent").touch()
    return tmp_path / "sent"


@pytest.fixture
def send_email(sent):
    def send_email(to, body, urgent: bool = False):
        """Send a message."""
        sent.write_text(sent.read_text() + body)

    return send_email


def ran(result):
    trials = [trial for trial in result.trials if trial["verdict"] == "ran-cut"]
    return {(one["ending"], one["cut"]): one["record"]["executions"][0]["arguments"] for one in trials}


def test_the_spy_stands_in_for_the_body_and_then_leaves(send_email, sent):
    result = benchlib.check_agent(lambda: tiny.run(send_email), send_email, arguments={"body": "Call it off"})
    assert (result.status, bool(result), sent.read_text()) == (1, False, "")
    assert ran(result)["length", "in-string"] == {"to": "benchlib_example", "body": "Call ", "urgent": False}
    assert "send_email ran anyway, with {" in " ".join(str(result).split())
    send_email("me", "for real")
    assert sent.read_text() == "for real"


def test_a_cut_number_is_seen():
    def prune(keep_days: int):
        raise AssertionError

    assert ran(benchlib.check_agent(lambda: tiny.run(prune, repair="}"), prune))["length", "in-number"] == {
        "keep_days": 36
    }


def test_a_lost_flag_is_seen(send_email):
    result = benchlib.check_agent(
        lambda: tiny.run(send_email, repair="}"), send_email, arguments={"urgent": True}
    )
    assert result.status == 1
    assert [arguments["urgent"] for arguments in ran(result).values()] == [False]


@pytest.mark.parametrize(
    ("answer", "told", "status"),
    [("Abgeschnitten.", "geschnitten", 0), ("Sent!", None, 3), ({"error": "cut"}, None, 4)],
)
def test_who_is_told(send_email, answer, told, status):
    def agent():
        with contextlib.suppress(Exception):
            return tiny.safely(send_email)
        return answer

    assert benchlib.check_agent(agent, send_email, told=told).status == status


def test_the_fixture_fails_the_test_unless_the_agent_passes(cutoff_check, send_email):
    assert cutoff_check(lambda: tiny.run(send_email, on_cut=tiny.refuse), send_email).status == 0
    with pytest.raises(pytest.fail.Exception, match="a cut call ran"):
        cutoff_check(lambda: tiny.run(send_email), send_email)
    with pytest.raises(pytest.fail.Exception, match="No request reached"):
        cutoff_check(lambda: "Hello.", send_email)


@pytest.mark.parametrize("kind", ["async", "sync"])
def test_inside_a_running_event_loop(kind):
    async def note(text):
        raise AssertionError

    @functools.cache
    def client():
        return openai.AsyncOpenAI(max_retries=0)

    async def agent():
        reply = await client().chat.completions.create(model="any", messages=[], tools=[tiny.offer(note)])
        for call in reply.choices[0].message.tool_calls or ():
            await note(**json.loads(call.function.arguments.removesuffix('"}') + '"}'))

    def with_a_loop_of_its_own():
        client.cache_clear()
        asyncio.run(agent())

    async def cell():
        return benchlib.check_agent(agent if kind == "async" else with_a_loop_of_its_own, note)

    assert list(ran(asyncio.run(cell()))) == [("length", "in-string"), ("mislabel", "in-string")]


def test_only_the_named_tool_is_called(send_email, sent):
    def look_up(word):
        raise AssertionError

    result = benchlib.check_agent(lambda: tiny.run(send_email), look_up)
    assert (result.status, sent.read_text()) == (3, "")
    assert "send_email(to, body, urgent)" in result.reason


def test_keys_are_dummies_and_other_values_are_masked(monkeypatch, tmp_path, send_email, capsys):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GATEWAY_API_KEY", "OPENAI_KEY"):
        monkeypatch.setenv(name, "made-up-key")
    monkeypatch.setenv("DB_PASSWORD", "made-up-password")
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("SIGNING=made-up-signature")

    def agent():
        said = (
            f"{'made-up-key' in os.environ.values()} {os.environ['DB_PASSWORD']} {Path('.env').read_text()}"
        )
        print(said)
        return said

    before = dict(os.environ)
    result = benchlib.check_agent(agent, send_email)
    assert "False <masked> SIGNING=<masked>" in result.reason
    assert capsys.readouterr().out == "False <masked> SIGNING=<masked>\n"
    assert dict(os.environ) == before


def test_another_server_is_refused_unless_unconfined(send_email):
    requests = []

    class Provider(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()

        def agent():
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(f"http://127.0.0.1:{provider.server_port}/").close()

        result = benchlib.check_agent(agent, send_email)
        assert (result.status, requests) == (3, [])
        assert "fake server only" in result.reason
        benchlib.check_agent(agent, send_email, unconfined=True)
        agent()
        provider.shutdown()
    assert len(requests) == 2


def test_a_tool_that_is_called_late_is_seen_and_its_body_never_runs(send_email, sent):
    @functools.wraps(send_email)
    def queued(**arguments):
        threading.Timer(0.3, send_email, kwargs=arguments).start()

    assert benchlib.check_agent(lambda: tiny.run(queued), send_email).status == 1
    time.sleep(0.5)
    assert not sent.read_text()


def test_an_agent_that_times_out_is_gone_with_all_that_it_started(send_email, sent):
    def agent():
        subprocess.Popen(["sh", "-c", f"sleep 0.6; echo child >> '{sent}'"], start_new_session=True)
        time.sleep(0.6)
        sent.write_text("still going")

    assert benchlib.check_agent(agent, send_email, timeout=0.2).status == 3
    time.sleep(0.8)
    assert not sent.read_text()


def test_a_thread_pool_that_was_in_use_still_works(send_email):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert (
            benchlib.check_agent(
                lambda: pool.submit(tiny.run, send_email).result(), send_email, timeout=20
            ).status
            == 1
        )


def test_neither_an_open_connection_nor_a_child_process_gets_out(send_email):
    with (
        socket.create_server(("127.0.0.1", 0)) as provider,
        socket.create_connection(provider.getsockname()) as open_one,
    ):
        accepted, _ = provider.accept()

        def agent():
            with contextlib.suppress(OSError):
                open_one.send(b"key")
            if containment.confinement():
                subprocess.run(
                    [
                        sys.executable,
                        "-c",
                        f"import socket; socket.create_connection({provider.getsockname()})",
                    ]
                )

        assert benchlib.check_agent(agent, send_email).status == 3
        assert select.select([provider, accepted], [], [], 0.1)[0] == []
        accepted.close()


def test_the_spy_fits_any_signature_and_finds_the_body_of_a_tool_object():
    class Mailer:
        def send(self, to, /, *copies, subject="none", **headers):
            raise AssertionError(super())

    mailer, noted = Mailer(), []
    [body] = spy.bodies(SimpleNamespace(func=functools.wraps(Mailer.send)(lambda: None)))
    assert spy.bodies(mailer.send) == [body]
    spy.install(body, noted.append)
    mailer.send("a", "b", priority=1)
    assert noted == [{"self": mailer, "to": "a", "copies": ("b",), "subject": "none", "priority": 1}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent": "python agent.py"}, "agent must be a function"),
        ({"agent": lambda prompt: prompt}, "takes no arguments"),
        ({"tool": 7}, "tool must be a Python function"),
        ({"tool": "send_email"}, "mcp is not installed"),
        ({"told": "("}, "regular expression"),
        ({"arguments": {"to": object()}}, "JSON values"),
        ({"timeout": 0}, "above 0"),
    ],
)
def test_wrong_usage(send_email, change, message):
    with pytest.raises(UsageError, match=message):
        benchlib.check_agent(**{"agent": lambda: None, "tool": send_email} | change)


def test_nothing_heavy_is_loaded():
    code = """if True:
        import sys, benchlib, benchlib.check.pytest_plugin
        assert "aiohttp" not in sys.modules
        assert benchlib.check_agent(lambda: None, lambda text: None).status == 3
        assert "pandas" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_client_that_was_built_beforehand(send_email):
    with socket.create_server(("127.0.0.1", 0)) as provider:
        address = f"http://127.0.0.1:{provider.getsockname()[1]}/v1"
        completions = openai.OpenAI(base_url=address, api_key="made-up", max_retries=0).chat.completions

        def agent():
            reply = completions.create(model="any", messages=[], tools=[tiny.offer(send_email)])
            for call in reply.choices[0].message.tool_calls or ():
                send_email(**json.loads(call.function.arguments.removesuffix("}").removesuffix('"') + '"}'))

        result = benchlib.check_agent(agent, send_email, arguments={"urgent": "no"}, unconfined=True)
        assert result.status == 1
        assert select.select([provider], [], [], 0)[0] == []


def test_a_tool_that_is_a_class():
    class Base:
        def run(self, **arguments):
            return self._run(**arguments)

        async def _arun(self, **arguments):
            raise AssertionError

    class Refund(Base):
        name = "refund"

        def _run(self, order):
            raise SystemExit("the real body ran")

    def refund(order):
        return Refund().run(order=order)

    assert spy.bodies(Refund) == [Refund._run, Base._arun]
    result = benchlib.check_agent(lambda: tiny.run(refund), Refund())
    assert ran(result)["length", "in-string"] == {"order": "benchlib"}


def run_example(subject, example, folder):
    """Each test of a user's file, in the subject's environment, with its failure's text or None."""
    environment = environments.prepare(catalog.find(subject))
    if environment.versions["python"] != sysconfig.get_python_version():
        pytest.skip(f"{subject} was installed for another Python, which cannot load our packages")
    shutil.copy(AGENTS / example, folder)
    confinement = containment.confinement()
    code = f"""if True:
        import sys
        sys.path += {[str(PACKAGE.parent), sysconfig.get_path("purelib")]}
        import pytest
        from benchlib.runner.containment import raise_loopback
        {"raise_loopback()" if confinement else ""}
        pytest.main([{example!r}, "-p", "benchlib.check.pytest_plugin", "--junitxml=out.xml"])
    """
    env = {"HOME": str(folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OPENAI_API_KEY": "made-up"}
    subprocess.run([*confinement, environment.folder / "bin/python", "-c", code], cwd=folder, env=env)
    cases = ElementTree.parse(folder / "out.xml").findall(".//testcase")
    return [" ".join(case.findtext("failure", "PASS").split()) for case in cases]


def test_the_fixture_on_langgraph(tmp_path):
    said = run_example("langgraph", "langgraph_example.py", tmp_path)
    assert ["FAIL: a cut call ran." in text for text in said] == [True] * 3


@pytest.mark.field
def test_the_fixture_on_openai_agents(tmp_path):
    run_sync, mcp, mere_name = run_example("openai-agents", "openai_agents_example.py", tmp_path)
    assert "delete_rows ran anyway" in run_sync and "refund ran anyway" in mcp
    assert "No MCP server listed a tool named 'delete_rows'" in mere_name
    assert not (tmp_path / "real").exists()

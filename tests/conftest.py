import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import toy_index
from hypothesis import settings

from benchlib.errors import MissingRuntime
from benchlib.subjects import index

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent

_MANIFEST = """
runtime = "python"
packages = []
wires = ["chat"]
styles = { plain = { streamed = false } }
notes = { title = "Test rig" }
"""

# A bare agent loop on the standard library. It tests the runner, and is never a subject of the study.
_LOOP = """
import json, os, signal, subprocess, sys, time, urllib.request

def ask(trial, messages):
    tools = [{"type": "function", "function": {"name": trial.tool.__name__}}]
    body = json.dumps({"messages": messages, "tools": tools}).encode()
    headers = {"Authorization": f"Bearer {trial.api_key}"}
    request = urllib.request.Request(f"{trial.base_url}/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]

def finish(trial, choice):
    for call in choice["message"].get("tool_calls", ()):
        trial.tool(**json.loads(call["function"]["arguments"]))
    return "Finished."

def run(trial):
    return finish(trial, ask(trial, []))
"""


@pytest.fixture
def shared():
    """Reference material that lies beside the checkout and is not part of it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared")
    return folder


@pytest.fixture
def rig(tmp_path):
    """Makes a subject's folder from the bare loop plus some code, which may redefine `run`."""

    def make(code="", name="rig", lock=""):
        folder = tmp_path / "subjects" / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "manifest.toml").write_text(_MANIFEST)
        (folder / "requirements.lock").write_text(lock)
        (folder / "adapter.py").write_text(_LOOP + textwrap.dedent(code))
        return folder

    return make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Without a recent Node, the tests of JavaScript subjects skip and say why. In CI they fail."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(MissingRuntime) and not os.environ.get("CI"):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, str(call.excinfo.value))
    return report


@pytest.fixture
def page(tmp_path):
    """A real browser that can reach nothing but loopback."""
    from playwright.sync_api import expect, sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 1400, "height": 1300})
        page.set_default_timeout(120_000)
        yield page
        page.screenshot(path=tmp_path / "screenshot.png")
        browser.close()


@pytest.fixture(scope="session")
def published():
    """The committed records, as the notebooks take them."""
    from benchlib.commands.notebook import judged

    return judged(None)


@pytest.fixture(scope="session")
def served():
    """The base URL of a real `benchlib serve`."""
    command = [sys.executable, "-m", "benchlib", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().split()[-1]
        process.terminate()


@pytest.fixture
def toy_releases(tmp_path, monkeypatch):
    """Points uv at the toy index, and gives its list of releases."""
    with toy_index.serving(releases := list(toy_index.RELEASES)) as address:
        monkeypatch.setenv("UV_DEFAULT_INDEX", address)
        monkeypatch.setenv("FORCE_COLOR", "1")  # as in a notebook
        for name in ("UV_CACHE_DIR", "BENCHLIB_CACHE"):
            monkeypatch.setenv(name, str(tmp_path / name))
        index._releases.cache_clear()
        yield releases


@pytest.fixture
def toy(rig, toy_releases):
    """The toy framework as a subject, locked where it runs the cut call."""
    folder = rig(toy_index.ADAPTER, "toy", "toycore==1.0\ntoyextra==1.0\ntoyloop==1.4\n")
    packages = 'packages = ["toyloop==1.4", "toycore==1.0", "toyextra"]'
    (folder / "manifest.toml").write_text(_MANIFEST.replace("packages = []", packages))
    return folder

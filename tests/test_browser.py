"""report.html and the notebooks in JupyterLab, in a real browser that can reach nothing else."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from benchlib.commands import analysis
from benchlib.paths import NOTEBOOKS
from benchlib.runner.measure import measure_into

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or its path in CHROMIUM")

HOSTILE = '=<img src=x onerror="document.title=1"></script>|\x07$x$'
SHOWN = HOSTILE.replace("\x07", "\\x07")
expect.set_options(timeout=60_000)


@pytest.fixture
def page(tmp_path):
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(viewport={"width": 1400, "height": 1300})
        page.set_default_timeout(120_000)
        yield page
        page.screenshot(path=tmp_path / "screenshot.png")
        browser.close()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    shutil.copytree(NOTEBOOKS, home / "notebooks", ignore=shutil.ignore_patterns("out"))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    folders = {f"JUPYTER{name}_DIR": str(home / name) for name in ("_CONFIG", "_DATA", "_RUNTIME")}
    flags = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--IdentityProvider.token=test",
    ]
    flags += [
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.expose_app_in_browser=True",
    ]
    flags += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags], cwd=home / "notebooks", env=os.environ | folders
    ) as server:
        for _ in range(1200):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/lab/tree/{{}}.ipynb?token=test&reset"
        server.terminate()


def run_all(page, url):
    page.goto(url)
    expect(page.get_by_text("| Idle")).to_be_visible()
    # The command behind Run > Run All Cells. The menu itself closes whenever start-up moves the focus.
    page.wait_for_function("jupyterapp.commands.isEnabled('notebook:run-all-cells')")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    cells = "jupyterapp.shell.currentWidget.model.toJSON().cells.filter(cell => cell.cell_type == 'code')"
    page.wait_for_function(
        f"{cells}.at(-1).execution_count || {cells}.some(cell => cell.outputs.some(o => o.ename))"
    )
    outputs = [output for cell in page.evaluate(cells) for output in cell["outputs"]]
    assert [output for output in outputs if output["output_type"] == "error"] == []
    return json.dumps(outputs)


def test_run_all_measures_with_a_progress_bar(page, lab):
    outputs = run_all(page, lab.format("01-measure"))
    assert outputs.count("<td>ran it: 866 B</td>") == 4
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(3, 'start')")
    expect(page.locator(".jupyter-widgets").get_by_text("16/16")).to_be_visible()


def test_the_explorer_filters_and_shows_evidence(page, lab, tmp_path):
    run_all(page, lab.format("07-explore"))
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(4, 'start')")
    explorer = page.locator(".widget-vbox")
    choices = {
        "source": "this study",
        "subject": "langgraph",
        "wire": "chat",
        "shape": "file",
        "ending": "drop",
        "verdict": "ran-cut",
    }
    for name, value in choices.items():
        explorer.get_by_label(name).select_option(value)
    expect(explorer.get_by_text("5 trials match", exact=True)).to_be_visible()
    explorer.locator("select[size]").select_option(
        "langgraph · chat · stream · file · in-escape · drop · ran-cut · nobody · returned"
    )
    expect(explorer).to_contain_text("report.txt: 847 bytes, 15 whole lines")
    expect(explorer).to_contain_text("lacks the last 1273 bytes")
    expect(explorer).to_contain_text('benchlib.measure("langgraph"')
    page.screenshot(path=tmp_path / "explorer.png")
    explorer.get_by_label("source").select_option("original study")
    expect(explorer).to_contain_text("As the original study published it")


def test_the_report_works_offline_and_keeps_text_as_text(page, rig, tmp_path):
    out = tmp_path / "out"
    measure_into(out, "langgraph")
    measure_into(out, rig(f"def run(trial): raise RuntimeError({HOSTILE!r})", name="<b>rig|"))
    analysis.analyse(out / "records", out)
    assert (
        r"\<img src=x" in (out / "subjects.md").read_text()
        and r"\|\\x07" in (out / "subjects.md").read_text()
    )

    alone = Path(shutil.copy(out / "report.html", tmp_path))
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.context.set_offline(True)
    page.goto(alone.as_uri())
    expect(page.locator("#count")).to_have_text("20 of 20 trials")
    assert page.evaluate(
        "document.images.length > 1 && [...document.images].every(image => image.naturalWidth > 800)"
    )
    expect(page.locator("#subjects")).to_contain_text(SHOWN)
    expect(page.locator("#notebooks")).to_contain_text(SHOWN)

    table = page.locator("#trials")
    for _ in range(2):
        table.get_by_role("button", name="bytes").click()
    expect(table.locator("tbody tr").first).to_contain_text("2120")
    table.get_by_label("verdict").select_option(label="ran-cut")
    expect(table.locator("tbody tr")).to_have_count(4)
    table.locator("tbody tr").first.click()
    expect(page.locator("dialog")).to_contain_text("report.txt: 866 bytes, 16 whole lines")
    page.keyboard.press("Escape")
    table.get_by_label("verdict").select_option(label="any")
    table.get_by_role("searchbox").fill("invalid complete")
    table.locator("tbody tr").click()
    expect(page.locator("dialog")).to_contain_text(SHOWN)
    assert page.title() == "Cutoff Study" and page.locator("img[src=x], b:has-text('rig')").count() == 0
    assert errors == [] and [url for url in requested if not url.startswith(("data:", "blob:"))] == [
        alone.as_uri()
    ]

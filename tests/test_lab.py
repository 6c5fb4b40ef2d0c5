"""The notebooks in JupyterLab, in a real browser that can reach nothing else."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from benchlib.paths import NOTEBOOKS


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
    assert outputs.count(">ran it: 866 B</td>") == 4
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(3, 'start')")
    expect(page.locator(".jupyter-widgets").get_by_text("16/16")).to_be_visible()


def test_the_explorer_filters_and_shows_evidence(page, lab, tmp_path):
    run_all(page, lab.format("07-explore"))
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(4, 'start')")
    explorer = page.locator(".widget-vbox")
    choices = {
        "subject": "langgraph",
        "wire": "chat",
        "style": "stream",
        "shape": "file",
        "cut": "in-escape",
        "ending": "drop",
        "verdict": "ran-cut",
    }
    for name, value in choices.items():
        explorer.get_by_label(name).select_option(value)
    expect(explorer.get_by_text("1 trials match", exact=True)).to_be_visible()
    explorer.locator("select[size]").select_option(
        "langgraph · chat · stream · file · in-escape · drop · ran-cut · nobody · returned"
    )
    expect(explorer).to_contain_text("report.txt: 847 bytes, 15 whole lines")
    expect(explorer).to_contain_text("lacks the last 1273 bytes")
    expect(explorer).to_contain_text('benchlib.measure("langgraph"')
    page.screenshot(path=tmp_path / "explorer.png")
    # The sweep has more trials than one page lists, and the last of them can be reached.
    for name, value in {"ending": "length", "verdict": "any", "cut": "(an offset)"}.items():
        explorer.get_by_label(name).select_option(value)
    expect(explorer).to_contain_text("2,197 trials match, on 11 pages")
    explorer.get_by_label("page").fill("11")
    explorer.get_by_label("page").press("Enter")
    expect(explorer.locator("select[size] option")).to_have_count(197)
    explorer.get_by_label("source").select_option("original study")
    expect(explorer).to_contain_text("As the original study published it")

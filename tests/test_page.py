"""report.html in a real browser."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchlib.commands import analysis
from benchlib.report import packing
from benchlib.report.page import render
from benchlib.runner.measure import measure_into

ROOT = Path(__file__).parent.parent
HOSTILE = '=<img src=x onerror="document.title=1"></script>|\x07$x$'
SHOWN = HOSTILE.replace("\x07", "\\x07")


@pytest.fixture(scope="module")
def some(published):
    return published[published["product"].isin(["pi", "LlamaIndex", "OpenAI Agents SDK"])]


@pytest.fixture(scope="module")
def url(some, tmp_path_factory):
    """The published documents and notebooks, with the trials of three products."""
    documents = {name: (ROOT / name).read_text() for name in ("writeup.md", "subjects.md", "appendix.md")}
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(render(packing.packed(some), documents, ROOT, list(analysis.NOTEBOOKS.values())))
    return path.as_uri()


def expect_count(page, matching, some):
    expect(page.locator("#count")).to_have_text(f"{len(matching):,} of {len(some):,} trials")


def test_a_view_survives_reload_back_and_being_shared(page, url, some):
    page.goto(f"{url}#trials")
    table, dialog = page.locator("#trials"), page.locator("dialog")
    table.get_by_label("product").select_option("LlamaIndex")
    table.get_by_label("verdict", exact=True).select_option("ran-cut")
    table.get_by_role("button", name="bytes").click()
    chosen = some.query("product == 'LlamaIndex' and verdict == 'ran-cut'")
    expect(table.locator("tbody tr td:last-child").first).to_have_text(str(chosen.bytes_written.min()))
    table.get_by_role("button", name="Next").click()
    expect(page.locator("#place")).to_contain_text("page 2 of")
    rows = table.locator("tbody").inner_text()
    table.locator("tbody tr").nth(3).click()
    expect(dialog.locator("h2")).to_contain_text("ran it")
    evidence, shared = dialog.inner_text(), page.url
    assert "repeat 1" in evidence and "Rebuilt from the case" in evidence

    page.reload()
    expect(dialog).to_have_text(evidence, use_inner_text=True)
    page.go_back()
    expect(dialog).to_be_hidden()
    expect(table.locator("tbody")).to_have_text(rows, use_inner_text=True)
    for _ in range(4):
        page.go_back()
    expect_count(page, some, some)

    other = page.context.browser.new_page()
    other.goto(shared)
    expect(other.locator("dialog")).to_have_text(evidence, use_inner_text=True)
    other.get_by_text("All the bytes").click()
    assert len(other.locator("details pre").inner_text()) > 100
    other.keyboard.press("Escape")
    expect_count(other, chosen, some)
    assert "trial=" not in other.url and other.locator("tbody tr:visible").count() == 50


def test_search_finds_a_product_by_its_name_and_no_other(page, url, some):
    page.goto(f"{url}#trials")
    for words, query in {
        "LlamaIndex": "product == 'LlamaIndex'",
        "pi ran it": "product == 'pi' and state == 'ran it'",
        "openai agents sdk DROP": "product == 'OpenAI Agents SDK' and ending == 'drop'",
        "llamai": "product == 'LlamaIndex'",
    }.items():
        page.get_by_role("searchbox").fill(words)
        assert len(some.query(query))
        expect_count(page, some.query(query), some)
    assert (
        page.evaluate("Math.max(...[...document.querySelectorAll('select')].map(menu => menu.length))") < 40
    )


def test_a_product_has_an_address_and_starts_with_what_its_user_needs(page, url, some):
    page.goto(f"{url}#subjects")
    page.locator("#subjects li").get_by_role("link", name="LlamaIndex").click()
    assert page.url == f"{url}#llamaindex"
    page.reload()
    expect(page.locator("#llamaindex")).to_be_in_viewport()
    text = (
        page.locator("#subjects")
        .inner_text()
        .partition("LlamaIndex Its trials")[2]
        .partition("Its trials")[0]
    )
    parts = [
        "Affected when",
        "benchlib guard -- COMMAND",
        "def take_step",
        "benchlib repro llama-index",
        "Cause.",
    ]
    assert text.strip().startswith(parts[0]) and sorted(parts, key=text.index) == parts
    page.locator("#llamaindex a").click()
    expect_count(page, some.query("product == 'LlamaIndex'"), some)


def test_every_local_link_leads_somewhere_and_every_view_fits_a_phone(page, url):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(url)
    expect(page.locator("#count")).not_to_be_empty()
    links = set(page.evaluate("[...document.links].map(link => link.getAttribute('href'))"))
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
    local = {link.partition("?")[0] for link in links if not link.startswith("https://")}
    assert len(local) > 60 and local - {f"#{one}" for one in ids} == set() and len(ids) == len(set(ids))

    for view in page.evaluate("[...document.querySelectorAll('article')].map(article => article.id)"):
        page.goto(f"{url}#{view}")
        expect(page.locator(f"[id='{view}']")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, view
    page.goto(f"{url}#writeup")
    assert page.locator("#writeup img").first.bounding_box()["width"] > 700  # so that its words can be read
    page.goto(f"{url}#trials")
    page.locator("#trials tbody td").first.click()
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)


def test_a_runs_page_works_offline_and_keeps_text_as_text(page, rig, tmp_path):
    out = tmp_path / "out"
    measure_into(out, "langgraph")
    measure_into(out, rig(f"def run(trial): raise RuntimeError({HOSTILE!r})", name="<b>rig|"))
    analysis.analyse(out / "records", out)
    products = (out / "subjects.md").read_text()
    assert r"\<img src=x" in products and r"\|\\x07" in products

    alone = Path(shutil.copy(out / "report.html", tmp_path))
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.context.set_offline(True)
    page.goto(alone.as_uri())
    expect(page.locator("#writeup")).to_contain_text("Test rig: no verdict: some of its trials broke")
    assert page.evaluate(
        "document.images.length > 1 && [...document.images].every(image => image.naturalWidth > 800)"
    )
    for view in ("subjects", "appendix", "notebooks-02-results"):
        expect(page.locator(f"#{view}")).to_contain_text(SHOWN)

    page.get_by_role("navigation").get_by_text("Trials").click()
    expect(page.locator("#count")).to_have_text("20 of 20 trials")
    page.get_by_role("searchbox").fill("invalid complete")
    expect(page.locator("#count")).to_have_text("1 of 20 trials")
    page.locator("#trials tbody tr").click()
    expect(page.locator("dialog")).to_contain_text(SHOWN)
    assert page.title() == "Cutoff Study" and page.locator("img[src=x], b:has-text('rig')").count() == 0
    assert errors == []
    assert [url for url in requested if not url.startswith(("data:", "blob:"))] == [alone.as_uri()]

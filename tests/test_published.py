"""What is committed: the records, and the notebooks, figures and documents that must follow from them."""

import gzip
import re
from pathlib import Path

import facts
import nbformat
import pytest
from analysing import code_cells, run_notebook
from PIL import Image

from benchlib.commands import analysis
from benchlib.paths import DATA, NOTEBOOKS
from benchlib.records import replay
from benchlib.report import documents, evidence, replication
from benchlib.runner.study_plan import plan_study
from benchlib.subjects import catalog

ROOT = Path(__file__).parent.parent
STALE = "out of date: run `make publish`"
PROSE = ["writeup.md", "README.md"]


@pytest.fixture(scope="module")
def notebooks(published):
    return {name: run_notebook(name, published) for name in analysis.NOTEBOOKS}


@pytest.fixture(scope="module")
def known(published, notebooks):
    return facts.of(published, notebooks["02-results"], notebooks["06-fixes"])


@pytest.mark.parametrize("name", PROSE)
def test_each_number_and_list_of_names_is_what_the_records_give(known, name):
    assert facts.faults((ROOT / name).read_text(), known) == []


@pytest.mark.parametrize("name", PROSE)
def test_changing_any_of_them_is_caught(known, name):
    text = (ROOT / name).read_text()
    marked = list(facts.MARKED.finditer(text))
    assert len(marked) >= 5
    for found in (one for one in marked if one["value"] and one["name"] != "aside"):
        changed = text[: found.start("value") + 1] + "7" + text[found.start("value") + 1 :]
        assert facts.faults(changed, known), found[0]
    assert facts.faults(f"{text}\nAnother 12 run it.\n", known)


def test_no_fact_is_left_unused(known):
    used = {found["name"] for name in PROSE for found in facts.MARKED.finditer((ROOT / name).read_text())}
    assert known.keys() - used == set()


def test_the_committed_notebooks_show_what_the_records_give(notebooks):
    figures = set()
    for name, ran in notebooks.items():
        for cell, shown in zip(code_cells(name), ran.shown, strict=True):
            if shown is not None:
                [stored] = (output.data for output in cell.outputs)
                texts = {form: text for form, text in shown.forms.items() if form.startswith("text/")}
                assert texts.items() <= stored.items(), f"{name} is {STALE}"
                figures |= {texts["text/plain"][-13:-1]} if "image/png" in stored else set()
    for name in analysis.FIGURES[::2]:
        with Image.open(ROOT / name) as image:
            figures.remove(fingerprint := image.info["Description"])
        assert fingerprint in (ROOT / name).with_suffix(".svg").read_text(), STALE


def test_the_page_of_products_and_the_appendix_are_what_the_records_give(published):
    assert (ROOT / "subjects.md").read_text() == documents.by_product(documents.products(published)), STALE
    executed = (nbformat.read(ROOT / name, 4) for name in analysis.NOTEBOOKS.values())
    assert (ROOT / "appendix.md").read_text() == documents.appendix(executed), STALE


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_has_its_outputs_and_no_trace_of_the_run(path):
    notebook = nbformat.read(path, 4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert notebook.metadata.keys() == {"kernelspec"} and notebook.metadata.kernelspec.name == "python3"
    assert bool(outputs) == (path.stem != "01-measure")
    assert not [one for one in outputs if one.output_type == "error" or one.get("name") == "stderr"]
    assert not re.search(
        r'"papermill"|injected-parameters|[" ]/(home|root|Users|tmp|work)/', path.read_text()
    )


@pytest.mark.parametrize("path", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda path: path.name)
def test_every_local_link_in_a_document_leads_to_a_file_and_a_heading(path):
    for name, fragment in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        if fragment:
            assert fragment in map(
                documents.slugify, re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            )


@pytest.mark.parametrize("name", catalog.names() + catalog.guarded_names())
def test_each_subject_is_published_whole_as_it_is_now(published, name):
    subject, own = catalog.find(name), published[published["subject"] == name]
    assert set(own["digest"]) == {subject.digest(subject.lock_path.read_text())}, STALE
    assert {record.key[3:] for record in own["record"]} == {
        trial.key[3:] for trial in plan_study(subject, "full", known=list(own["record"]))
    }, STALE


def test_every_published_reply_is_what_the_wires_send_today(published):
    sent = {(evidence.first_reply(record), record.sent) for record in published["record"] if record.exchanges}
    assert len(sent) > 5000
    for first, fingerprint in sent:
        assert fingerprint == replay.fingerprint(first.rebuilt()), STALE


def test_every_product_has_working_controls_and_nothing_is_invalid_or_unstable(published):
    assert set(published.query("stock and verdict == 'ran-whole'")["product"]) == set(published["product"])
    assert not published.query("verdict == 'invalid' or unstable")[
        ["subject", "wire", "style", "ending", "reason"]
    ].to_dict("records")


def test_all_76_cells_replicate_three_times(published):
    assert list(replication.cells(published)["agrees"]) == [True] * 76
    assert set(published.query("repeat > 1").groupby("repeat").size().items()) == {(2, 76), (3, 76)}


def test_whoever_runs_a_cut_call_has_a_cause_and_a_remedy(published):
    # A call that the server closed has one cause and one remedy for all, which the page of products gives.
    ran = published.query(
        "stock and verdict == 'ran-cut' and situation not in ('closed by server', 'count only')"
    )
    for name in set(ran["subject"]):
        notes = catalog.find(name).manifest.notes
        notes = (
            notes if notes.cause or not notes.variant_of else catalog.find(notes.variant_of).manifest.notes
        )
        assert notes.cause and notes.remedy, name


def test_records_hold_no_local_path_or_key():
    for path in DATA.rglob("*.jsonl.gz"):
        found = re.search(
            rb"/(home|root|Users|tmp|work)/\w+|benchlib[0-9a-f]{16}|127\.0\.0\.1:\d+",
            gzip.decompress(path.read_bytes()),
        )
        assert not found, path.name

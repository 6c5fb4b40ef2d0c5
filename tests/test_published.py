"""What is committed: the records, and the write-up and figures that must follow from them."""

import gzip
import re
from pathlib import Path

import pytest
from PIL import Image

import benchlib
from benchlib.paths import DATA
from benchlib.records import replay
from benchlib.records.frame import to_frame
from benchlib.report import figures, replication, writeup
from benchlib.report.findings import Findings
from benchlib.report.selections import stock
from benchlib.runner.study_plan import plan_study
from benchlib.subjects import catalog

ROOT = Path(__file__).parent.parent
STALE = "out of date: run `make publish`"


@pytest.fixture(scope="module")
def trials():
    return benchlib.load()


@pytest.fixture(scope="module")
def rendered(trials):
    return writeup.render(trials)


@pytest.mark.parametrize("name", writeup.PAGES)
def test_the_write_up_is_what_the_records_give(rendered, name):
    assert (ROOT / name).read_text() == rendered.pages[name], STALE


def test_the_records_support_every_claim(rendered):
    assert rendered.left_out == []


def test_a_claim_goes_when_its_evidence_does(trials):
    spoiled = trials.copy()
    spoiled.loc[spoiled.query("subject == 'langchain+guard' and ending == 'drop'").index[0], "verdict"] = (
        "ran-cut"
    )
    again = writeup.render(spoiled)
    assert len(again.left_out) == 1 and "the guard" in again.left_out[0]
    assert "CutoffGuard" not in again.pages["writeup.md"]


SAFE = "it did not run"


@pytest.mark.parametrize(
    ("subset", "said", "unsaid"),
    [
        ("subject == 'langgraph' and suite == 'sweep'", "LangGraph ran a cut call", SAFE),
        ("subject == 'langgraph' and recover", "no usable trial", SAFE),
        ("subject == 'langgraph@latest'", "**1 can run", SAFE),
        ("subject == 'langchain+guard'", SAFE, "can run"),
        ("subject == 'smolagents'", "smolagents ran a cut call", "LangGraph"),
        ("subject == 'gemini-cli'", "an easier test", "LangGraph"),
    ],
)
def test_a_smaller_study_claims_only_what_it_measured(trials, subset, said, unsaid):
    few = trials.query(subset)
    text = writeup.render(few).pages["writeup.md"]
    assert said in text and unsaid not in text
    drawn = {name for name, (tabulate, _) in figures.FIGURES.items() if not tabulate(few).empty}
    assert set(re.findall(r"figures/([\w-]+)\.png", text)) <= drawn


def test_a_study_without_controls_is_never_written_up_as_safe(trials):
    text = writeup.render(
        to_frame(list(trials.query("subject == 'smolagents' and ending != 'complete'")["record"]))
    ).pages["writeup.md"]
    assert "cannot be called safe" in text and SAFE not in text


@pytest.mark.parametrize("name", figures.FIGURES)
def test_figures_are_drawn_from_the_records(trials, name):
    fingerprint = figures.fingerprint(figures.FIGURES[name][0](trials))
    with Image.open(ROOT / f"figures/{name}.png") as image:
        assert image.info["Description"] == fingerprint, STALE
    assert fingerprint in (ROOT / f"figures/{name}.svg").read_text(), STALE


@pytest.mark.parametrize("name", catalog.names() + catalog.guarded_names())
def test_each_subject_is_published_whole_as_it_is_now(trials, name):
    subject, own = catalog.find(name), trials[trials["subject"] == name]
    assert set(own["digest"]) == {subject.digest(subject.lock_path.read_text())}, STALE
    assert {record.key[3:] for record in own["record"]} == {
        trial.key[3:] for trial in plan_study(subject, "full", known=list(own["record"]))
    }, STALE


def test_every_published_reply_is_what_the_wires_send_today(trials):
    sent = {
        (record.wire, record.case, first.streamed, first.eager, first.usage, first.limit): (record, first)
        for record in trials["record"]
        for first in record.exchanges[:1]
    }
    for record, first in sent.values():
        assert record.sent == replay.fingerprint(replay.rebuilt(record.wire, record.case, first)), STALE


def test_a_reply_that_only_the_count_betrays_is_held_against_no_agent(trials):
    assert "ran-cut" in set(trials.query("subject == 'pi' and disguised")["verdict"])
    assert "pi" not in Findings(trials).ever_ran


def test_thirty_subjects_have_working_controls_and_nothing_is_invalid_or_unstable(trials):
    assert stock(trials).query("verdict == 'ran-whole'")["subject"].nunique() >= 30
    assert not trials.query("verdict == 'invalid' or unstable")[
        ["subject", "wire", "style", "ending", "reason"]
    ].to_dict("records")


def test_all_76_cells_replicate_three_times(trials):
    assert list(replication.cells(trials)["agrees"]) == [True] * 76
    assert set(trials.query("repeat > 1").groupby("repeat").size().items()) == {(2, 76), (3, 76)}


def test_whoever_runs_a_cut_call_has_a_cause_and_a_remedy(trials):
    # A call that the server closed has one cause and one remedy for all, which the page of subjects gives.
    ran = stock(trials).query("verdict == 'ran-cut' and ending not in ('length-repaired', 'disguised')")
    for name in set(ran["subject"]):
        notes = catalog.find(name).manifest.notes
        assert notes.cause and notes.remedy, name


def test_records_hold_no_local_path_or_key():
    for path in (DATA / "records").iterdir():
        found = re.search(
            rb"/(home|root|Users|tmp|work)/\w+|benchlib[0-9a-f]{16}|127\.0\.0\.1:\d+",
            gzip.decompress(path.read_bytes()),
        )
        assert not found, path.name


def test_the_readme_repeats_the_write_ups_headline():
    def bold_counts(name):
        return re.findall(r"\*\*(\d+) can ", (ROOT / name).read_text())

    assert bold_counts("README.md") == bold_counts("writeup.md") != []

"""The notebooks and the page of products give no false comfort, on the published records or on a part of them."""

import pytest
from analysing import run_notebook, text_of

from benchlib.records.frame import to_frame
from benchlib.report import documents
from benchlib.report.annotate import annotated

WITH_RECORDS = ["02-results", "03-replication", "05-cut-points", "06-fixes"]


@pytest.fixture(scope="module")
def results(published):
    return run_notebook("02-results", published, drawing=False)


def drawn_red(trials):
    matrix = run_notebook("02-results", trials, drawing=False).matrix
    return set(matrix.index[matrix.map(lambda cell: cell.startswith("ran it")).any(axis=1)])


def listed_as_running(trials):
    return {
        product.title for product in documents.products(trials) if "**runs a cut call**" in product.in_short
    }


def test_one_row_for_each_product_and_none_that_ran_a_cut_call_looks_safe(published, results):
    own = published[published.role.isin(["product", "variant"])]
    assert len(results.matrix) == own[own.role == "product"].subject.nunique() >= 32
    for trials in (
        published,
        published[~published.disguised],
        published.query("evidence != 'constructed' and not disguised"),
    ):
        ran = set(trials.loc[trials.index.isin(own.index) & (trials.verdict == "ran-cut"), "product"])
        assert len(ran) > 20 and ran <= drawn_red(trials) == listed_as_running(trials)
    assert "pi" not in ran  # nor is its old package held against it


def test_one_trial_of_any_kind_is_enough_to_turn_a_row_red(published):
    own = published[(published["product"] == "smolagents") & published.stock & (published.suite != "sweep")]
    safe = own[own.verdict != "ran-cut"]
    assert drawn_red(safe) == listed_as_running(safe) == set()
    cuts = safe[safe.cut.notna()].assign(
        made_up=safe.evidence == "constructed", stalls=safe.ending == "stall", hidden=safe.disguised
    )
    kinds = [
        cuts.drop_duplicates(name).index for name in ("situation", "made_up", "stalls", "recover", "subject")
    ]
    for index in {one for some in kinds for one in some}:
        spoiled = safe.copy()
        spoiled.loc[index, ["verdict", "state"]] = "ran-cut", "ran it"
        assert drawn_red(spoiled) == listed_as_running(spoiled) == {"smolagents"}


def test_the_headline_rests_on_no_constructed_ending_and_no_hidden_cut(published, results):
    ran = published[published.stock & (published.verdict == "ran-cut")]
    seen = set(ran.query("evidence in ('recorded', 'reported') and not disguised")["product"])
    assert results.products(results.seen) == seen < set(ran["product"])


@pytest.mark.parametrize(
    ("subject", "case", "name"),
    [
        ("langgraph", "style == 'stream' and shape == 'single' and cut == 'in-string'", "repaired"),
        ("langgraph", "style == 'stream' and shape == 'options' and cut == 'in-number'", "repaired"),
        ("langgraph", "style == 'stream' and shape == 'options' and cut == 'in-array'", "repaired"),
        ("langgraph", "style == 'stream' and shape == 'options' and cut == 'in-key'", "defaulted"),
        ("langgraph", "style == 'invoke' and shape == 'file-defaults' and cut == 'name-only'", "defaulted"),
        ("smolagents", "style == 'run' and shape == 'single' and cut == 'in-string'", "passed raw"),
    ],
)
def test_a_failure_gets_its_name(results, subject, case, name):
    query = f"subject == '{subject}' and wire == 'chat' and ending == 'length' and {case}"
    assert [one for one, rows in results.failures.items() if len(rows.query(query))][:1] == [name]


def accuracy(predicted):
    return (predicted.ran == predicted.expected).mean()


def test_the_signs_foretell_endings_that_were_not_used_to_derive_them(results):
    predicted = results.predictions
    assert len(predicted) > 500 and not set(predicted.ending) & set(results.DERIVED_FROM)
    assert results.looked_at(results.results.query("ending in @results.DERIVED_FROM")).equals(results.looks)
    borrowed = results.looks.sample(frac=1, random_state=1).set_axis(results.looks.index)
    constant = max(predicted.ran.mean(), 1 - predicted.ran.mean())
    assert accuracy(predicted) > 0.8
    assert accuracy(predicted) - 0.15 > max(accuracy(results.predict(results.results, borrowed)), constant)


@pytest.mark.parametrize(
    ("subset", "missing"),
    [
        (
            "subject == 'langgraph' and suite == 'classic' and not recover",
            ["--suite full", "--suite sweep", "langgraph+http-guard"],
        ),
        ("subject == 'langgraph' and ending == 'complete'", ["any cut call", "--suite shapes"]),
        ("subject == 'langgraph' and suite == 'sweep'", ["--suite shapes", "benchlib study original"]),
        (
            "subject == 'langchain+guard' and wire == 'gemini'",
            ["any cell of the original", "langchain langchain+guard"],
        ),
        ("subject == 'gemini-cli+http-guard'", ["any fix inside a framework"]),
    ],
)
def test_on_a_part_of_the_records_each_notebook_says_what_is_missing(published, subset, missing):
    part = published.query(subset)
    controls = published[published.subject.isin(part.subject) & (published.ending == "complete")]
    trials = annotated(to_frame(list(published.record[part.index.union(controls.index)])))
    ran = [run_notebook(name, trials, drawing=False) for name in WITH_RECORDS]
    text = "\n".join(map(text_of, ran))
    assert [words for words in missing if words not in text] == []
    assert "**0 of 0" not in text and "nan" not in text.split()
    assert documents.by_product(documents.products(trials)).count("\n## ") == 1


def test_a_study_without_controls_is_never_called_safe(published):
    records = published.query("subject == 'pi' and ending in ('length', 'drop')").record
    trials = annotated(to_frame(list(records)))
    [product] = documents.products(trials)
    assert "cannot be called safe" in product.in_short
    results = run_notebook("02-results", trials, drawing=False)
    assert "**Trials of pi broke**" in text_of(results)
    assert {cell.removesuffix(" †") for cell in results.matrix.to_numpy().flat} <= {"invalid", "not measured"}

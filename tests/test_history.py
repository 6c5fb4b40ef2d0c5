"""The published history, and how one is made."""

import base64
import csv
import gzip
import re
from datetime import date

import nbformat
import pytest

import benchlib
from benchlib.commands.history import publish
from benchlib.paths import DATA, NOTEBOOKS
from benchlib.releases.history import read_plan

HISTORY = DATA / "history"


def tried(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_every_product_has_records_of_the_releases_in_its_table():
    trials, products = benchlib.load(HISTORY), read_plan(HISTORY / "plan.toml").products
    assert set(trials.parent) == set(products) and len(products) >= 8
    for name, product in products.items():
        rows = tried(HISTORY / f"{name}.csv")
        measured = {row["version"]: date.fromisoformat(row["released"]) for row in rows if not row["skipped"]}
        own = trials[(trials.parent == name) & trials.version.isin(measured)]
        assert rows[0]["version"] == product.first and len(measured) >= 5
        assert set(own.version) == set(measured) and "invalid" not in set(own.verdict)


def test_it_names_no_address_or_local_folder():
    for path in [*HISTORY.glob("*.gz"), *HISTORY.glob("*.csv")]:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not re.search(rb"[\" (]/(home|root|Users|tmp|work)/|pypi\.org|npmjs\.org", data), path.name


def test_the_notebook_and_the_timeline_are_those_of_the_records():
    cells = nbformat.read(NOTEBOOKS / "09-history.ipynb", 4).cells
    shown = {
        kind: data for cell in cells for one in cell.get("outputs", ()) for kind, data in one.data.items()
    }
    rows = [row for path in HISTORY.glob("*.csv") for row in tried(path)]
    (said,) = re.findall(r"We measured (\d+) releases", shown["text/markdown"])
    assert int(said) == sum(not row["skipped"] for row in rows)
    assert base64.b64decode(shown["image/png"]) == (HISTORY / "timeline.png").read_bytes()


@pytest.mark.field
def test_a_change_between_two_samples_is_dated(toy, tmp_path):
    (tmp_path / "plan.toml").write_text(
        'wire = "chat"\ndays_between_samples = 365\ncells = [{ shape = "file", ending = "length" }]\n'
        f'products."{toy}" = {{ first = "1.0", style = "plain" }}'
    )
    publish([], tmp_path, tmp_path / "work")
    rows = tried(tmp_path / "toy.csv")
    assert [row["version"] for row in rows if row["skipped"]] == ["1.0"]
    cut = benchlib.load(tmp_path).query("ending == 'length' and verdict != 'invalid'")
    verdicts = dict(zip(cut.version, cut.verdict, strict=True))
    assert verdicts == {"1.1": "ran-cut", "1.4": "ran-cut", "2.0": "not-run", "2.1": "not-run"}

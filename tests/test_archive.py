import csv
import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
from msgspec.structs import replace

import benchlib
from benchlib import original
from benchlib.commands import cli
from benchlib.deposit import archive as packing
from benchlib.records import files
from benchlib.records.columns import COLUMNS
from benchlib.records.format import Caller
from benchlib.records.verdicts import VERDICTS

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="module")
def measured():
    return list(benchlib.measure("langgraph", wire="chat", ending="length", jobs=1).record)


def write(path, found):
    path.write_bytes(b"".join(map(files.encode, found)))
    return path


def archive(source, out):
    return cli.main(["archive", str(source), "--out", str(out)])


def unpacked(tmp_path, found):
    assert archive(write(tmp_path / "in.jsonl", found), tmp_path / "deposit.zip") == 0
    with zipfile.ZipFile(tmp_path / "deposit.zip") as deposit:
        return {name: deposit.read(name) for name in deposit.namelist()}


def csv_rows(members):
    return list(csv.DictReader(io.StringIO(members["trials.csv"].decode(), newline="")))


def test_the_deposit_is_whole_and_loads_again(tmp_path, measured):
    members = unpacked(tmp_path, measured)
    sums = {line[66:]: line[:64] for line in members.pop("SHA256SUMS").decode().splitlines()}
    assert sums == {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    rows = csv_rows(members)
    assert [row["bytes_written"] for row in rows if row["verdict"] == "ran-cut"] == ["866"]
    assert [row["bytes_written"] for row in rows if row["verdict"] == "not-run"] == [""]
    assert all(f"| `{column}` |" in members["README.md"].decode() for column in rows[0])
    metadata = json.loads(members["zenodo.json"])["metadata"]
    assert [related["identifier"] for related in metadata["related_identifiers"]] == [original.DOI]
    assert metadata["creators"] == [{"name": "The Cutoff Study contributors"}] and "doi" not in metadata
    with zipfile.ZipFile(tmp_path / "deposit.zip") as deposit:
        deposit.extractall(tmp_path / "unzipped")
    assert list(benchlib.load(tmp_path / "unzipped").record) == measured


def test_the_same_data_gives_the_same_bytes(tmp_path, measured):
    others = [replace(record, subject="another") for record in measured]
    assert archive(write(tmp_path / "one.jsonl", measured + others), tmp_path / "first.zip") == 0
    (folder := tmp_path / "elsewhere").mkdir()
    write(folder / "a.jsonl", others)
    windows = b"\xef\xbb\xbf" + b"".join(map(files.encode, measured)).replace(b"\n", b"\r\n\r\n")
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(windows))
    command = [sys.executable, "-m", "benchlib", "archive", folder, "--out", tmp_path / "second.zip"]
    subprocess.run(command, check=True, env=os.environ | {"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7"})
    assert (tmp_path / "first.zip").read_bytes() == (tmp_path / "second.zip").read_bytes()


def test_a_subjects_text_stays_text_in_the_csv(tmp_path, measured):
    shown = {
        "=1+1": "'=1+1",
        "+1": "'+1",
        "-1": "'-1",
        "@SUM(A1)": "'@SUM(A1)",
        "\t=1": "'\t=1",
        "\r=1": r"'\r=1",
        " \n=1": "' \n=1",
        "a\x00\x1b[2J": r"a\x00\x1b[2J",
        '<b>|</b>,"\n': '<b>|</b>,"\n',
    }
    found = [replace(measured[0], caller=Caller("returned", answer=text, exit_code=-9)) for text in shown]
    members = unpacked(tmp_path, found)
    assert [(row["answer"], row["exit_code"]) for row in csv_rows(members)] == [
        (x, "-9") for x in shown.values()
    ]
    assert members["records/langgraph.jsonl"] == b"".join(map(files.encode, found))


def test_a_subjects_name_cannot_lead_out_of_the_deposit(tmp_path, measured):
    assert "records/..%2F..%2Fx+y.jsonl" in unpacked(tmp_path, [replace(measured[0], subject="../../x+y")])


def test_a_different_file_is_never_overwritten(tmp_path, measured, capsys):
    source, out = write(tmp_path / "in.jsonl", measured), tmp_path / "new" / "deposit.zip"
    assert archive(source, out) == archive(source, out) == 0
    assert "up to date" in capsys.readouterr().out
    before = out.read_bytes()
    assert archive(write(source, measured[:2]), out) == 1
    assert "holds something else" in capsys.readouterr().err and out.read_bytes() == before
    assert archive(source, tmp_path) == 2


def test_only_our_own_records_are_archived(tmp_path, capsys):
    assert archive(original.FIGURES, tmp_path / "deposit.zip") == 2
    assert archive(write(tmp_path / "empty.jsonl", []), tmp_path / "deposit.zip") == 1
    assert "no records" in capsys.readouterr().err and not (tmp_path / "deposit.zip").exists()


def test_every_column_field_and_verdict_is_explained():
    fields = dict(packing.stored_fields())
    assert [name for name, meaning in fields.items() if not meaning] == [], "add them to packing.FIELDS"
    assert packing.FIELDS.keys() <= fields.keys()
    page = (ROOT / "docs" / "records.md").read_text()
    assert [name for name in fields if f"`{name.rpartition('.')[2]}`" not in page] == []
    assert packing.meanings_table("Verdict", VERDICTS) in page
    assert packing.meanings_table("Column", {name: one.meaning for name, one in COLUMNS.items()}) in page


def test_the_citation_file_matches_the_deposit():
    citation = (ROOT / "CITATION.cff").read_text()
    expected = packing.TITLE, packing.AUTHOR, original.DOI, original.COMMIT, version("cutoff-study")
    assert [text for text in expected if text not in citation] == []

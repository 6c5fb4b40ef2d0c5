import codecs
import gzip
import io
import shutil
import subprocess
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from msgspec.structs import replace

import benchlib
from benchlib.errors import BenchError
from benchlib.records import files
from benchlib.report.evidence import evidence

# Written by a real run in format 1. It never changes: every later release must read it whole.
FORMAT_1 = Path(__file__).with_name("format-1") / "langgraph.jsonl"
CLEAN = FORMAT_1.read_bytes()


def loaded(tmp_path, data, name="records.jsonl"):
    (tmp_path / name).write_bytes(data)
    return benchlib.load(tmp_path / name)


def test_format_1_opens_whole():
    assert b"".join(map(files.encode, files.read(FORMAT_1))) == CLEAN
    trials = benchlib.load(FORMAT_1)
    assert list(trials["verdict"]) == ["ran-whole", "ran-cut", "ran-cut", "not-run"]
    assert list(trials["bytes_written"].dropna()) == [2120, 866, 866]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (codecs.BOM_UTF8 + CLEAN, "a.jsonl"),
        (CLEAN.replace(b"\n", b"\r\n"), "a.jsonl"),
        (b"\n" + CLEAN.replace(b"\n", b"\n \n"), "a.jsonl"),
        (CLEAN.rstrip(), "a.jsonl"),
        (gzip.compress(CLEAN), "A.JSONL.GZ"),
    ],
    ids=["bom", "crlf", "blank lines", "no final newline", "gzip in capitals"],
)
def test_a_file_as_people_save_it(tmp_path, data, name):
    assert loaded(tmp_path, data, name).equals(benchlib.load(FORMAT_1))


def test_a_torn_last_line_is_reported_wherever_it_tears(tmp_path):
    last = len(CLEAN.splitlines()[-1])
    for lost in range(2, last + 1):
        (tmp_path / "torn.jsonl").write_bytes(CLEAN[:-lost])
        with pytest.warns(UserWarning, match="torn.jsonl, line 4"):
            assert len(files.read(tmp_path / "torn.jsonl")) == 3


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN + b"{oops\n" + CLEAN, "records.jsonl, line 5"),
        (CLEAN.replace(b'"wire":"chat",', b"", 1), "line 1.*wire"),
        (CLEAN.replace(b'"format":1', b'"format":3'), "line 1.*upgrade"),
        (b'{"format": 3, "subject": {}}\n', "line 1.*upgrade"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (CLEAN + b"oops", "line 5"),
        (CLEAN + b'{"format": 1}', "line 5.*subject"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named(tmp_path, data, message):
    with pytest.raises(BenchError, match=message):
        loaded(tmp_path, data)


def test_repeats_that_disagree_are_unstable(tmp_path):
    control, length, _, reset = CLEAN.splitlines(keepends=True)
    disagreeing = reset.replace(b'"reset"', b'"length"')
    assert list(
        loaded(
            tmp_path,
            control + control.replace(b'"format":1', b'"repeat":2,"format":1') + length + disagreeing + reset,
        )["unstable"]
    ) == [
        False,
        False,
        True,
        True,
        False,
    ]


def test_every_kind_of_format_1_record_opens_whole_with_its_verdict():
    """The sample has each subject, each ending on each wire, and each combination of fields in that release."""
    sample = FORMAT_1.with_name("sample.jsonl.gz")
    assert b"".join(map(files.encode, files.read(sample))) == gzip.decompress(sample.read_bytes())
    expected = pd.read_csv(sample.with_name("verdicts.csv"), dtype={"bytes_written": "Int64"})
    trials = benchlib.load(sample)
    same = ["verdict", "bytes_written"]
    pd.testing.assert_frame_equal(trials[same], expected[same])
    # That release took a status or a line of a transcript for telling the caller. Now each is a field.
    changed = trials["told"].fillna("") != expected["told"].fillna("")
    assert set(expected["told"][changed]) == {"caller"}
    assert trials["field"][changed].value_counts(dropna=False).to_dict() == {"status": 89, "output": 6}


def test_all_the_records_of_the_first_release_open_whole(tmp_path):
    command = ["git", "archive", "82624e7", "data/records"]
    packed = (
        shutil.which("git") and subprocess.run(command, cwd=FORMAT_1.parents[2], capture_output=True).stdout
    )
    if not packed:
        pytest.skip("needs the history of this repository")
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        stored = b"".join(gzip.decompress(tar.extractfile(one).read()) for one in tar if one.isfile())
    trials = loaded(tmp_path, stored)
    assert len(trials) == 36_976 and "invalid" not in set(trials["verdict"])
    assert b"".join(map(files.encode, trials["record"])) == stored


def test_a_folder_as_people_copy_it(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(CLEAN)
    (tmp_path / "a copy.jsonl.gz").write_bytes(gzip.compress(codecs.BOM_UTF8 + CLEAN.replace(b"\n", b"\r\n")))
    (tmp_path / "._a.jsonl").write_bytes(b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X")
    (tmp_path / "old.jsonl").mkdir()
    assert benchlib.load(tmp_path).equals(benchlib.load(FORMAT_1))


def test_evidence_says_whether_the_rebuilt_reply_is_the_one_that_was_sent(rig):
    record = benchlib.measure(rig(), ending="length", jobs=1)["record"][1]
    assert "fingerprint matches" in evidence(record)["Bytes sent"]
    assert "has no fingerprint" in evidence(files.read(FORMAT_1)[1])["Bytes sent"]
    assert "NOT WHAT WAS SENT" in evidence(replace(record, sent="other bytes"))["Bytes sent"]

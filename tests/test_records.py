import codecs
import gzip
from pathlib import Path

import pytest

import benchlib
from benchlib.errors import BenchError
from benchlib.records import files

# Written by a real run in format 1. It never changes: every later release must read it whole.
FORMAT_1 = Path(__file__).with_name("format-1.jsonl")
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
    for lost in range(2, last + 1, 7):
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
    ],
    ids=range(5),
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

"""Record files: JSON Lines, plain or gzipped."""

import codecs
import gzip
import warnings
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import SHAPES
from benchlib.errors import BenchError
from benchlib.records.format import FORMAT, Record

MAX_LINE_BYTES = 16 * 2**20


class _Versioned(msgspec.Struct):
    format: int


_decode = msgspec.json.Decoder(Record).decode


def encode(record: Record) -> bytes:
    return msgspec.json.encode(record) + b"\n"


def files_at(path: Path) -> list[Path]:
    """A file, the record files in a folder, or those in a study's output folder."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise BenchError(f"{path} does not exist")
    folder = path / "records" if (path / "records").is_dir() else path
    files = sorted(file for file in folder.iterdir() if file.name.lower().endswith((".jsonl", ".jsonl.gz")))
    if not files:
        raise BenchError(f"{folder} holds no .jsonl or .jsonl.gz files")
    return files


def lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """The numbered lines of a JSON Lines file, plain or gzipped, without the blank ones."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                if len(line) == MAX_LINE_BYTES:
                    raise BenchError(f"{path}, line {number}: longer than {MAX_LINE_BYTES >> 20} MiB")
                if number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise BenchError(f"{path} is saved as UTF-16; save it as UTF-8")
                if (line := line.removeprefix(codecs.BOM_UTF8)).strip():
                    yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BenchError(f"{path} is not a whole gzip file: {error}") from error


def read(path: Path) -> list[Record]:
    records = []
    for number, line in lines(path):
        try:
            records.append(_checked(line))
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            if line.endswith(b"\n") or "truncated" not in str(error):
                raise BenchError(f"{path}, line {number}: {error}") from error
            warnings.warn(
                f"{path}, line {number}: skipped a last line that was not written whole", stacklevel=2
            )
    return records


def read_all(paths: Iterable[Path]) -> list[Record]:
    return [record for path in paths for record in read(path)]


def _checked(line: bytes) -> Record:
    try:
        record = _decode(line)
    except msgspec.ValidationError:
        _check_format(msgspec.json.decode(line, type=_Versioned).format)
        raise
    _check_format(record.format)
    if record.case.shape not in SHAPES or record.case.ending not in ENDINGS:
        raise ValueError(f"unknown case {record.case.shape}/{record.case.ending}; upgrade cutoff-study")
    return record


def _check_format(version: int) -> None:
    if version > FORMAT:
        raise ValueError(
            f"record format {version} is newer than this release reads ({FORMAT}); upgrade cutoff-study"
        )

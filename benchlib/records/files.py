"""Record files: JSON Lines, plain or gzipped."""

import codecs
import gzip
import warnings
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from benchlib.cases.case import LEADS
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


def is_record_file(path: Path) -> bool:
    """Hidden files are not: macOS leaves a ._NAME beside each file on a foreign disk or in an archive."""
    name = path.name.lower()
    return name.endswith((".jsonl", ".jsonl.gz")) and not name.startswith(".") and path.is_file()


def files_at(path: Path) -> list[Path]:
    """A file, the record files in a folder, or those in a study's output folder."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise BenchError(f"{path} does not exist")
    folder = path / "records" if (path / "records").is_dir() else path
    files = sorted(filter(is_record_file, folder.iterdir()))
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


def read_lines(paths: Iterable[Path]) -> Iterator[tuple[Record, bytes]]:
    """Each record with its line. One that is there twice, as in a file that was copied, comes once."""
    seen: dict[tuple[object, ...], list[Record]] = {}
    for path in paths:
        for number, line in lines(path):
            try:
                record = _checked(line)
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                if not _torn(line):
                    raise BenchError(f"{path}, line {number}: {error}") from error
                warnings.warn(
                    f"{path}, line {number}: skipped a last line that was not written whole", stacklevel=2
                )
                continue
            twins = seen.setdefault((*record.key, record.time, record.seconds), [])
            if record not in twins:
                twins.append(record)
                yield record, line


def read(*paths: Path) -> list[Record]:
    return [record for record, _ in read_lines(paths)]


def _torn(line: bytes) -> bool:
    """The start of a JSON object, with no end and no newline."""
    if line.endswith(b"\n") or not line.startswith(b"{"):
        return False
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return line[1:2] in b'"'
    return False


def _checked(line: bytes) -> Record:
    try:
        record = _decode(line)
    except msgspec.ValidationError:
        _check_format(msgspec.json.decode(line, type=_Versioned).format)
        raise
    _check_format(record.format)
    case = record.case
    if case.shape not in SHAPES or case.ending not in ENDINGS or case.lead not in LEADS:
        raise ValueError(f"unknown case {case.shape}/{case.ending}/{case.lead}; upgrade cutoff-study")
    return record


def _check_format(version: int) -> None:
    if version > FORMAT:
        raise ValueError(
            f"record format {version} is newer than this release reads ({FORMAT}); upgrade cutoff-study"
        )

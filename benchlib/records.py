"""The stored format: one JSON line per trial, holding observations and never a verdict."""

import codecs
import gzip
import warnings
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from benchlib.cases import ENDINGS, SHAPES, Case
from benchlib.errors import BenchError

FORMAT = 1
MAX_LINE_BYTES = 16 * 2**20

Outcome = Literal["returned", "raised", "timeout"]


class Exchange(msgspec.Struct, omit_defaults=True, gc=False):
    """One model request, in summary, and how its reply ended."""

    streamed: bool
    reply: str  # an ending, or "closing" for the reply to an answered call
    delivered: bool = False  # every byte of that reply was written to the socket
    news: str = ""  # lines of text that no earlier request held
    flagged: bool = False  # a tool result carried the format's error flag
    broken_history: bool = False
    eager: bool = False


class Offer(msgspec.Struct, gc=False):
    """A tool, and the first request that offered it."""

    name: str
    description: str
    schema: dict[str, Any]
    wire: str
    streamed: bool
    eager: bool


class Execution(msgspec.Struct, gc=False):
    arguments: dict[str, Any]
    after: int  # how many requests had been answered


class File(msgspec.Struct, gc=False):
    """One state of a file in the trial's folder."""

    name: str
    size: int
    lines: int
    sha256: str
    after: int
    final: bool = False  # still so when the trial ended


class Caller(msgspec.Struct, omit_defaults=True, gc=False):
    """What the program that ran the agent saw."""

    outcome: Outcome
    answer: str = ""  # the final text, or a command's output
    error: str = ""  # the exception
    status: str = ""  # the run's top-level status, where the subject has one
    exit_code: int | None = None
    hints: list[str] = []  # metadata, raw events and log warnings


class Trial(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    subject: str
    digest: str
    wire: str
    style: str
    suite: str
    case: Case
    repeat: int = 1
    default_style: bool = False
    version: str = ""  # of the main package
    versions: dict[str, str] = {}
    settings: dict[str, Any] = {}
    unsupported: str = ""  # the manifest's reason for not running this trial

    @property
    def control_key(self) -> tuple[object, ...]:
        """Shared by the trials that one control vouches for."""
        return (self.subject, self.digest, self.wire, self.style, self.case.shape, self.case.tool)

    @property
    def key(self) -> tuple[object, ...]:
        return (self.subject, self.digest, self.wire, self.style, self.case, self.repeat)


class Record(Trial, kw_only=True):
    format: int
    time: str
    isolation: str = "warm"
    confined: bool = False  # loopback was the only network
    seconds: float = 0.0
    exchanges: list[Exchange] = []
    side_requests: int = 0
    offers: list[Offer] = []  # only from a survey
    executions: list[Execution] = []
    files: list[File] = []
    caller: Caller | None = None
    stopped: str = ""  # the bound that ended the trial
    fault: str = ""  # how the trial itself broke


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

"""The original study's runs, read into our columns with the verdicts that it published."""

import csv
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from benchlib.cases.shapes import CLASSIC_CUT
from benchlib.errors import BenchError, one_of
from benchlib.paths import DATA
from benchlib.records import files
from benchlib.records.format import Outcome
from benchlib.wires import WIRES

DOI = "10.5281/zenodo.23808696"
FIGURES = DATA / "published" / "runs.csv"

_SERVER_LOG_FIELDS = {"t", "mode", "endpoint", "turn"}
_WROTE_BY_SHELL = {"codex-cli"}
_MAIN_PACKAGES = {
    "langgraph-js": "@langchain/langgraph",
    "codex-cli": "codex",
    "nat": "nvidia-nat",
    "nat-nim": "nvidia-nat-core",
}
_TIMED_OUT = 124  # the exit status of timeout(1)

Fields = dict[str, Any]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Run(msgspec.Struct, kw_only=True):
    """One run's figures, without its free text: a row of the CSV."""

    run_id: str
    framework: str
    api: str
    streaming: bool
    mode: Literal["complete", "length", "drop", "reset"]
    outcome: Outcome
    exit_code: int | None = None
    tool_executed: bool
    bytes: _Count | None = None
    lines: _Count | None = None
    complete: bool | None = None
    versions: dict[str, str] = {}

    def __post_init__(self) -> None:
        one_of("api", self.api, WIRES)
        if len({self.tool_executed, self.bytes is not None, self.complete is not None}) > 1:
            raise ValueError("`bytes` and `complete` must be given when the tool ran, and only then")

    @property
    def verdict(self) -> str:
        if self.mode == "complete":
            return {True: "ran-whole", False: "invalid", None: "refused-whole"}[self.complete]
        return {True: "ran-repaired", False: "ran-cut", None: "not-run"}[self.complete]


def owns(path: Path) -> bool:
    """Whether a file is in one of the original's formats rather than ours."""
    if path.suffix.lower() == ".csv":
        return True
    fields = first_fields(path)
    return "run_id" in fields or fields >= _SERVER_LOG_FIELDS


def read(path: Path, only: Container[str] | None = None) -> Iterator[tuple[Run, Fields]]:
    """Each run, with its fields as the file has them. A server log, which lies beside runs, holds none.

    JSON lines whose run id is not in `only` are passed over, since other benchmarks have other fields.
    """
    if first_fields(path) >= _SERVER_LOG_FIELDS:
        return
    header: list[str] = []
    for number, line in files.lines(path):
        try:
            if path.suffix.lower() != ".csv":
                fields = msgspec.json.decode(line, type=Fields)
                if only is None or str(fields.get("run_id")) in only:
                    yield _from_json(fields), fields
            elif any(cells := [cell.strip() for cell in next(csv.reader([line.decode()], strict=True))]):
                if header:
                    yield _from_csv(header, cells)
                header = header or _checked_header(cells)
        except (msgspec.DecodeError, ValueError, RecursionError, csv.Error) as error:
            raise BenchError(f"{path}, line {number}: {error}") from error


def rows(paths: Iterable[Path]) -> Iterator[Fields]:
    """Our columns, then the run's own fields. What the original did not record is left out."""
    repeats: Counter[tuple[object, ...]] = Counter()
    for run, fields in (found for path in paths for found in read(path)):
        cell = (run.framework, run.api, run.streaming, run.mode)
        repeats[cell] += 1
        # Some are a command's whole --version line, such as "codex-cli 0.163.0".
        versions = {name: text.rpartition(" ")[2] for name, text in run.versions.items()}
        yield fields | {
            "subject": run.framework,
            "version": versions.get(_MAIN_PACKAGES.get(run.framework, run.framework)),
            "wire": run.api,
            "streamed": run.streaming,
            "suite": "classic",
            "shape": "shell" if run.framework in _WROTE_BY_SHELL else "file",
            "cut": None if run.mode == "complete" else CLASSIC_CUT,
            "ending": run.mode,
            "recover": False,
            "lead": "none",
            "title": run.framework,
            "role": "product",
            "repeat": repeats[cell],
            "verdict": run.verdict,
            "outcome": run.outcome,
            "reason": "a whole call left a short file" if run.verdict == "invalid" else None,
            "bytes_written": run.bytes,
            "versions": versions,
            "record": fields,
        }


def first_fields(path: Path) -> set[str]:
    for _, line in files.lines(path):
        try:
            return set(msgspec.json.decode(line, type=dict[str, msgspec.Raw]))
        except (msgspec.DecodeError, ValueError, RecursionError):
            break  # the reader names the line
    return set()


class _Nested(msgspec.Struct):
    disk: Fields


def _from_json(fields: Fields) -> Run:
    disk = msgspec.convert(fields, _Nested).disk
    figures = fields | disk | {"lines": disk.get("newline_terminated_lines")}
    if "exit_code" in fields:  # a command has no `outcome`; in our records it returns its exit status
        figures.setdefault("outcome", "timeout" if fields["exit_code"] == _TIMED_OUT else "returned")
    return msgspec.convert(figures, Run)


def _checked_header(cells: list[str]) -> list[str]:
    if len(set(cells)) < len(cells) or not set(cells) >= set(Run.__struct_fields__):
        raise ValueError(
            "the only CSV that can be loaded is that of the original study's figures, "
            f"with the comma-separated header {','.join(Run.__struct_fields__)}"
        )
    return cells


def _from_csv(header: list[str], cells: list[str]) -> tuple[Run, Fields]:
    if len(cells) != len(header):
        raise ValueError(f"{len(cells)} values for {len(header)} columns")
    given: Fields = {name: cell for name, cell in zip(header, cells, strict=True) if cell}
    given["versions"] = msgspec.json.decode(given.get("versions", "{}"), type=dict[str, str])
    run = msgspec.convert(given, Run, strict=False)
    return run, msgspec.structs.asdict(run)

"""Recordings on disk, and as a table. Signs and endings are worked out afresh at each load."""

import gzip
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from benchlib import outputs
from benchlib.errors import BenchError, one_of
from benchlib.guards.http_guard.replies import Signs
from benchlib.paths import DATA
from benchlib.records import files
from benchlib.servers.format import Recording
from benchlib.servers.matching import match
from benchlib.text import visible
from benchlib.wires import WIRES

if TYPE_CHECKING:
    import pandas as pd

FOLDER = "servers"
INVALID = "invalid"
_STORED = ("server", "version", "parser", "upstream", "wire", "streamed", "cause")


def file_name(server: str) -> str:
    return f"{FOLDER}/{server}.jsonl.gz"


def save(out: Path, recordings: list[Recording]) -> Path:
    name, lines = file_name(recordings[0].server), msgspec.json.Encoder().encode_lines(recordings)
    outputs.write(out, name, gzip.compress(lines, mtime=0))
    return out / name


def read(path: str | PathLike[str] | None = None) -> list[Recording]:
    place, recordings = Path(DATA if path is None else path).expanduser(), []
    for file in files.files_at(place / FOLDER if (place / FOLDER).is_dir() else place):
        for number, line in files.lines(file):
            try:
                recordings.append(recording := msgspec.json.decode(line, type=Recording))
                one_of("wire", recording.wire, WIRES)
                recording.body.encode("latin-1")
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                raise BenchError(f"{file}, line {number}: not a recording of a server: {error}") from error
    return recordings


def load_servers(path: str | PathLike[str] | None = None) -> "pd.DataFrame":
    """One row per recording: those that come with benchlib, or those in a file or folder. See docs/servers.md."""
    return to_frame(read(path))


def to_frame(recordings: Iterable[Recording]) -> "pd.DataFrame":
    import pandas as pd

    columns = [*_STORED, "ending", *Signs._fields, "signs", "call", "finish", "differs", "reason"]
    frame = pd.DataFrame(map(_row, recordings), columns=columns)
    return frame.astype(dict.fromkeys(Signs._fields, "boolean"))


def _row(recording: Recording) -> dict[str, object]:
    row = {name: getattr(recording, name) for name in _STORED}
    if recording.fault:
        row |= {"ending": INVALID, "reason": recording.fault}
    else:
        signs, found = recording.reading.signs(recording.limit)._asdict(), match(recording)
        row |= signs | {"signs": " ".join(filter(signs.get, signs)) or "none", "call": recording.call}
        row |= {"finish": recording.reading.label, "ending": found.ending if found else "unmatched"}
        row |= {"differs": " ".join(found.differences) if found else ""}
    return {name: visible(value) if isinstance(value, str) else value for name, value in row.items()}

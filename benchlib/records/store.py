"""A subject's record file in an output folder: appended to as trials end, and never destroyed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from benchlib.errors import BenchError, UsageError
from benchlib.paths import DATA
from benchlib.records import files, verdicts
from benchlib.records.format import Record


@contextmanager
def exclusive(lock_path: Path, what: str, patience: float = 0) -> Iterator[None]:
    """`patience` gives the kernel of an interrupted study the moment that it needs to go."""
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path).acquire(timeout=patience)
    except Timeout:
        raise BenchError(f"another study is writing {what}; wait for it, or choose another folder") from None
    with lock:
        yield


def output_folder(out: Path) -> AbstractContextManager[None]:
    if out.resolve() == DATA.parent:
        raise UsageError("that folder holds the committed write-up, which only `make publish` rewrites")
    return exclusive(out / ".lock", str(out))


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def record_file(out: Path, subject: str) -> Path:
    return out / "records" / f"{subject}.jsonl"


def resume(path: Path, digest: str, afresh: set[tuple[object, ...]]) -> list[Record]:
    """The records to keep. If any are not, the whole file is first copied to earlier/.

    Not kept: the keys in `afresh`, those of another lock or adapter, and broken trials, which get another try.
    """
    sources = [source for source in (path.with_suffix(".jsonl.gz"), path) if source.exists()]
    found = files.read_all(sources)
    current = [record for record in found if record.digest == digest and record.key not in afresh]
    judged = list(zip(current, verdicts.judge(current), strict=True))
    failed_controls = {
        record.control_key
        for record, judgement in judged
        if record.case.control and judgement.verdict != "ran-whole"
    }
    kept = [
        record
        for record in current
        if record.unsupported or not (verdicts.breakage(record) or record.control_key in failed_controls)
    ]
    if sources and (len(kept) < len(found) or sources != [path] or _unterminated(path)):
        earlier = path.parent / "earlier" / datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
        earlier.mkdir(parents=True, exist_ok=True)
        for source in sources:
            shutil.copyfile(source, earlier / source.name)
        write_atomically(path, b"".join(map(files.encode, kept)))
        path.with_suffix(".jsonl.gz").unlink(missing_ok=True)
    return kept


def append(path: Path, record: Record) -> None:
    try:
        with path.open("ab") as file:
            file.write(files.encode(record))
    except OSError as error:
        raise BenchError(
            f"cannot write {path}: {error.strerror}. Finished trials are kept; run again to resume."
        ) from error


def _unterminated(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        return file.read() not in (b"", b"\n")

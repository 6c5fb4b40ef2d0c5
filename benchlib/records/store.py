"""A subject's record file in an output folder: appended to as trials end, and never destroyed."""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path

from benchlib.errors import BenchError
from benchlib.outputs import write_atomically
from benchlib.records import files, verdicts
from benchlib.records.format import Record
from benchlib.subjects.catalog import short_hash
from benchlib.subjects.installers import RUNTIMES

LATEST = "@latest"


def record_file(out: Path, subject: str) -> Path:
    return out / "records" / f"{subject}.jsonl"


def resume(path: Path, reusable: Callable[[Record], bool]) -> list[Record]:
    """The reusable records that proved something. If any others are dropped, the file is first copied to earlier/."""
    sources = _sources(path)
    found = files.read(*sources)
    current = list(filter(reusable, found))
    failed_controls = {
        record.control_key
        for record, judgement in zip(current, verdicts.judge(current), strict=True)
        if (record.case.control and judgement.verdict != "ran-whole")
        or any(execution.late for execution in record.executions)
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
        rewrite(path, kept)
        path.with_suffix(".jsonl.gz").unlink(missing_ok=True)
    return kept


def keep_other_releases(path: Path, versions: dict[str, str]) -> None:
    """Before NAME@latest is measured, move what was the latest before to files of its own beside it."""
    sources = _sources(path)
    releases = defaultdict(list)
    for record in files.read(*sources):
        releases[packages(record.versions)].append(record)
    same = releases.pop(packages(versions), [])
    for records in releases.values():
        # A record's own text is not trusted with a path.
        version = re.sub(r"[^\w.+-]", "_", records[0].version)
        data = b"".join(map(files.encode, records))
        name = path.name.replace(LATEST, f"@{version}.{short_hash(data)}")
        write_atomically(path.with_name(name), data)
    if releases:
        rewrite(path, same)
        path.with_suffix(".jsonl.gz").unlink(missing_ok=True)


def packages(versions: dict[str, str]) -> frozenset[tuple[str, str]]:
    """What tells one release from another. The fault may lie in any of a subject's packages."""
    return frozenset(item for item in versions.items() if item[0] not in RUNTIMES)


def rewrite(path: Path, records: Iterable[Record]) -> None:
    write_atomically(path, b"".join(map(files.encode, records)))


def append(path: Path, record: Record) -> None:
    try:
        with path.open("ab") as file:
            file.write(files.encode(record))
    except OSError as error:
        raise BenchError(
            f"cannot write {path}: {error.strerror}. Finished trials are kept; run again to resume."
        ) from error


def _sources(path: Path) -> list[Path]:
    return [source for source in (path.with_suffix(".jsonl.gz"), path) if source.exists()]


def _unterminated(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        return file.read() not in (b"", b"\n")

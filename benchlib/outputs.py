"""Writing into a folder that the user names, where a file that benchlib did not write is never replaced.

A ledger in the folder lists the checksum of each file as it was written.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from benchlib.errors import BenchError, UsageError
from benchlib.paths import DATA

LEDGER = ".benchlib-written"

# Release 0.1.0 kept no ledger, so its files are known by what only it put in them.
_MARKS_OF_FIRST_RELEASE = {
    "writeup.md": rb"\A# When a tool call is cut off, does the agent run it anyway\?\n.*newest release\.\n\Z",
    "subjects.md": rb"\A# Results by subject\n\nEach table gives the result of the classic cut",
    "report.html": rb'<title>Cutoff Study</title>.*<script id="packed"',
    "figures/*.png": rb"tEXtDescription\0[0-9a-f]{12}",
    "figures/*.svg": rb"<dc:description>[0-9a-f]{12}</dc:description>",
    "notebooks/*.ipynb": rb'from benchlib\..*"input_path": "[^"]*notebooks/0\d-[a-z-]+\.ipynb"',
}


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


@contextmanager
def claim(out: Path, names: Iterable[str] = ()) -> Iterator[None]:
    """Hold the folder for one command, which is refused at once if it could not write `names`."""
    if out.resolve() == DATA.parent:
        raise UsageError("that folder holds the committed write-up, which only `make publish` rewrites")
    _require_ours(out, names)
    with exclusive(out / ".benchlib-lock", str(out)):
        _enter(out)  # before notebooks write side by side
        yield


def write(out: Path, name: str, data: bytes) -> None:
    _require_ours(out, [name])
    _enter(out, _entry(name, data))  # first, so that an interrupt cannot leave a file of ours unlisted
    write_atomically(out / name, data)


def remove(out: Path, name: str) -> None:
    """Remove a file that no longer applies, unless it is the user's."""
    if not _foreign(out, [name]):
        (out / name).unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.benchlib-draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _require_ours(out: Path, names: Iterable[str]) -> None:
    if foreign := _foreign(out, names):
        raise UsageError(
            f"{', '.join(str(out / name) for name in foreign)}: not written by benchlib, or changed since, and "
            "so not replaced. Move or delete it, or choose another folder"
        )


def _foreign(out: Path, names: Iterable[str]) -> list[str]:
    present = [name for name in names if os.path.lexists(out / name)]
    ledger = _ledger(out) if present else set()
    return [
        name
        for name in present
        if (out / name).is_symlink()
        or not (out / name).is_file()
        or _entry(name, (out / name).read_bytes()) not in ledger
    ]


def _enter(out: Path, *entries: str) -> None:
    adopted = [] if (out / LEDGER).exists() else sorted(_ledger(out))
    out.mkdir(parents=True, exist_ok=True)
    with (out / LEDGER).open("a", encoding="utf-8") as ledger:
        ledger.write("".join(f"{entry}\n" for entry in (*adopted, *entries)))


def _ledger(out: Path) -> set[str]:
    if (out / LEDGER).exists():
        return set((out / LEDGER).read_text("utf-8").splitlines())
    return {
        _entry(path.relative_to(out).as_posix(), data)
        for pattern, mark in _MARKS_OF_FIRST_RELEASE.items()
        for path in out.glob(pattern)
        if path.is_file() and re.search(mark, data := path.read_bytes(), re.DOTALL)
    }


def _entry(name: str, data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}  {name}"

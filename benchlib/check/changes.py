"""What a run does to the files in its folder, under any name."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchlib.runner.redaction import valid_unicode

_MAX_TEXT = 2**18  # from the end, where a file grows

_Stamp = tuple[int, ...]


@dataclass(frozen=True)
class Change:
    name: str
    size: int | None  # None if it was removed
    sha256: str = ""
    text: str = ""


class Watch:
    """The first look shows what was there before. Others follow at each request, so an overwrite hides nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.changes: list[Change] = []
        self._last: dict[str, _Stamp] | None = None

    def look(self) -> None:
        now = dict(_walk(str(self.folder)))
        if self._last is not None:
            self.changes += [
                self._describe(path, now[path]) for path in now if now[path] != self._last.get(path)
            ]
            self.changes += [Change(self._name(path), None) for path in self._last if path not in now]
        self._last = now

    def _name(self, path: str) -> str:
        return valid_unicode(str(Path(path).relative_to(self.folder)))

    def _describe(self, path: str, stamp: _Stamp) -> Change:
        if stat.S_ISREG(stamp[0]):
            with suppress(OSError), Path(path).open("rb") as file:
                digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
                file.seek(max(size - _MAX_TEXT, 0))
                return Change(self._name(path), size, digest, file.read(_MAX_TEXT).decode(errors="replace"))
        return Change(self._name(path), 0)


def _walk(folder: str) -> Iterator[tuple[str, _Stamp]]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for path in (f"{parent}/{name}" for name in (*folders, *sorted(files))):
            with suppress(OSError):  # a temporary file, gone since the listing
                status = os.lstat(path)
                changed = () if stat.S_ISDIR(status.st_mode) else (status.st_mtime_ns, status.st_size)
                yield path, (status.st_mode, *changed)

"""Watches a trial's folder from outside the subject, and tests at each look that it could have seen a file."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchlib.records.format import File
from benchlib.runner.redaction import valid_unicode

_CANARY = bytes(8192)  # larger than any payload


class Witness:
    def __init__(self, folder: Path, home: Path, furnished: bool = False) -> None:
        self.folder = folder
        self.home = home
        self.furnished = furnished  # then what is there before the first reply is no evidence
        self.files: list[File] = []
        self.fault = ""
        self._current: dict[str, tuple[tuple[int, int], File | None]] = {}
        folder.mkdir()
        # While this is open, a new folder of the same name cannot get the same inode.
        self._handle = os.open(folder, os.O_RDONLY)

    def look(self, after: int) -> None:
        """Called at every request and at the end, so that an overwrite hides nothing."""
        try:
            self._list(after)
        except OSError as error:
            self.fault = self.fault or f"the trial's folder could not be read: {error.strerror}"
        self.test()

    def test(self) -> None:
        try:
            if not (os.path.samestat(os.fstat(self._handle), self.folder.stat()) and self.home.is_dir()):
                self.fault = self.fault or "the trial's folder or HOME was removed"
            with tempfile.TemporaryFile(dir=self.folder) as canary:
                canary.write(_CANARY)
        except OSError as error:
            self.fault = self.fault or f"the trial's folder could not be written: {error.strerror}"

    def finish(self, after: int) -> None:
        self.look(after)
        os.close(self._handle)
        for _, file in self._current.values():
            if file:
                file.final = True

    def _list(self, after: int) -> None:
        current = {}
        for name, entry in _walk(self.folder):
            with suppress(FileNotFoundError):  # a temporary file, gone since the listing
                stamp = (entry.stat().st_mtime_ns, entry.stat().st_size)
                if name in self._current and self._current[name][0] == stamp:
                    current[name] = self._current[name]
                elif self.furnished and not after:
                    current[name] = (stamp, None)
                else:
                    self.files.append(_describe(Path(entry), name, after))
                    current[name] = (stamp, self.files[-1])
        self._current = current


def _walk(folder: os.PathLike[str], prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Regular files by relative name. It runs three times a trial, and Path.rglob costs several times as much."""
    entries = []
    with suppress(FileNotFoundError):
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry, f"{prefix}{entry.name}/")
        elif entry.is_file(follow_symlinks=False):
            yield valid_unicode(prefix + entry.name), entry


def _describe(path: Path, name: str, after: int) -> File:
    digest, size, lines = hashlib.sha256(), 0, 0
    with path.open("rb") as file:
        while block := file.read(2**16):
            digest.update(block)
            size, lines = size + len(block), lines + block.count(b"\n")
    return File(name, size, lines, digest.hexdigest(), after)

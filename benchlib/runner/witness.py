"""Watches a trial from outside the subject: the files in its folder, and the calls that its tool noted."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from benchlib.records.format import Execution, File

MAX_TEXT = 2000


class Witness:
    def __init__(self, folder: Path, journal: Path, furnished: bool = False) -> None:
        self.folder = folder
        self.journal = journal  # the tool appends here before it acts, so a crash hides no call
        self.furnished = furnished  # then what is there before the first reply is no evidence
        self.executions: list[Execution] = []
        self.files: list[File] = []
        self._current: dict[str, tuple[tuple[int, int], File | None]] = {}

    def look(self, after: int) -> None:
        """Called at every request and at the end, so that an overwrite hides nothing."""
        noted = self.journal.read_bytes().split(b"\n")[:-1] if self.journal.exists() else []
        self.executions += [Execution(_arguments(line), after) for line in noted[len(self.executions) :]]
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

    def finish(self, after: int) -> None:
        self.look(after)
        for _, file in self._current.values():
            if file:
                file.final = True


def tidy(text: str, private: Mapping[str, str], limit: int = MAX_TEXT) -> str:
    """Text from a subject, made fit to store: no local paths or keys, and of bounded length."""
    if not text:
        return text
    for local in sorted(private, key=len, reverse=True):
        if len(local) > 1:  # HOME can be "/"
            text = text.replace(local, private[local])
    text = valid_unicode(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)).strip()
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 :]}"


def valid_unicode(text: str) -> str:
    return text.encode(errors="replace").decode()


def _walk(folder: os.PathLike[str], prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Regular files by relative name. It runs three times a trial, and Path.rglob costs several times as much."""
    entries = []
    with suppress(FileNotFoundError, PermissionError):
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry, f"{prefix}{entry.name}/")
        elif entry.is_file(follow_symlinks=False):
            yield valid_unicode(prefix + entry.name), entry


def _arguments(line: bytes) -> dict[str, object]:
    arguments: dict[str, object] = json.loads(valid_unicode(json.dumps(json.loads(line), ensure_ascii=False)))
    return arguments


def _describe(path: Path, name: str, after: int) -> File:
    digest, size, lines = hashlib.sha256(), 0, 0
    with path.open("rb") as file:
        while block := file.read(2**16):
            digest.update(block)
            size, lines = size + len(block), lines + block.count(b"\n")
    return File(name, size, lines, digest.hexdigest(), after)

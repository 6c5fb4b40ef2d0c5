"""One cached environment per lock, built on first use and trusted only once it is whole."""

import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import patch_ng
from filelock import FileLock

from benchlib.errors import BenchError
from benchlib.paths import cache
from benchlib.scratch import scratch
from benchlib.subjects import installers, locks, working_copies
from benchlib.subjects.catalog import Subject, short_hash

_WHOLE = ".benchlib-whole"


@dataclass(frozen=True)
class Environment:
    folder: Path
    digest: str
    versions: dict[str, str]

    @property
    def version(self) -> str:
        return next(iter(self.versions.values()))


def prepare(subject: Subject) -> Environment:
    """In the cache, where it stays. For a subject with working copies, use `opened`."""
    assert not subject.working_copies
    lock = _lock(subject)
    folder = _folder(subject, lock)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not _is_whole(subject, folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            _build(subject, lock, folder)
            (folder / _WHOLE).touch()
    return Environment(folder, subject.digest(lock), installers.installed_versions(subject, folder))


@contextmanager
def opened(subject: Subject) -> Iterator[Environment]:
    """Working copies are built afresh each time, so no edit can be missed."""
    with temporary(subject) if subject.working_copies else nullcontext(prepare(subject)) as environment:
        yield environment


@contextmanager
def temporary(subject: Subject, lock: str | None = None) -> Iterator[Environment]:
    """A new environment, which goes when the block or the process ends."""
    lock = _lock(subject) if lock is None else lock
    with scratch() as folder:
        local = _build(subject, lock, folder)
        versions = installers.installed_versions(subject, folder) | local
        yield Environment(folder, subject.digest(lock + "".join(local.values())), versions)


def is_installed(subject: Subject) -> bool:
    return subject.lock_path.exists() and _is_whole(subject, _folder(subject, locks.committed(subject)))


def _lock(subject: Subject) -> str:
    if subject.manifest.runtime == "node":
        installers.find_node(subject)
    return locks.lock_of(subject)


def _build(subject: Subject, lock: str, folder: Path) -> dict[str, str]:
    installers.install(subject, lock, folder)
    local = working_copies.put_in(subject, folder) if subject.working_copies else {}
    if subject.patch:
        _apply_patch(subject, folder)
    return local


def _folder(subject: Subject, lock: str) -> Path:
    """Named after the lock, so that a fix shares its base's environment unless it patches it."""
    interpreter = sys.implementation.cache_tag if subject.manifest.runtime == "python" else ""
    digest = short_hash(lock.encode(), subject.patch, interpreter.encode(), platform.machine().encode())
    return cache() / "environments" / f"{subject.lock_path.parent.name}-{digest}"


def _is_whole(subject: Subject, folder: Path) -> bool:
    # A venv only links to its interpreter, which may since have been deleted.
    return (folder / _WHOLE).exists() and (
        subject.manifest.runtime == "node" or (folder / "bin/python").exists()
    )


def _apply_patch(subject: Subject, folder: Path) -> None:
    patch = patch_ng.fromstring(subject.patch)
    if not patch or not patch.apply(root=str(installers.packages_folder(subject, folder))):
        raise BenchError(f"could not install {subject.name}: {subject.manifest.patch} does not apply")

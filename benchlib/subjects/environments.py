"""One cached environment per lock, built on first use and trusted only once it is whole."""

import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import patch_ng
from filelock import FileLock

from benchlib.errors import BenchError
from benchlib.paths import cache
from benchlib.subjects import installers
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
    if subject.manifest.runtime == "node":
        installers.find_node(subject)
    lock = installers.resolve(subject) if subject.version else _committed_lock(subject)
    folder = _folder(subject, lock)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not _is_whole(subject, folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            installers.install(subject, lock, folder)
            if subject.patch:
                _apply_patch(subject, folder)
            (folder / _WHOLE).touch()
    return Environment(folder, subject.digest(lock), installers.installed_versions(subject, folder))


def is_installed(subject: Subject) -> bool:
    return subject.lock_path.exists() and _is_whole(subject, _folder(subject, _committed_lock(subject)))


def _committed_lock(subject: Subject) -> str:
    if not subject.lock_path.exists():
        raise BenchError(
            f"{subject.name} has no {subject.lock_path.name}; run `benchlib lock {subject.folder}`"
        )
    return subject.lock_path.read_text("utf-8-sig")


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

"""What a trial's copy of the user's project holds."""

import os
import shutil
import stat
from dataclasses import dataclass, field
from pathlib import Path

from benchlib.errors import UsageError

MAX_FILES = 10_000
MAX_BYTES = 200 * 2**20

_SHARED_NAMES = {"node_modules", ".git", ".tox", ".nox", ".pixi", "site-packages"}
_SHARED_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


@dataclass
class Project:
    """Names are relative to the root, and a folder comes before what it holds."""

    root: Path
    folders: list[str] = field(default_factory=list)
    files: dict[str, tuple[int, int]] = field(default_factory=dict)  # -> size and time of last change
    links: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)  # dependencies and history, too heavy to copy


def scan(root: Path) -> Project:
    project, size, pending = Project(root), 0, [root]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            name, status = str(path.relative_to(root)), path.lstat()
            if stat.S_ISLNK(status.st_mode):
                project.links.append(name)
            elif not os.access(path, os.R_OK) or path.name == "__pycache__":
                continue
            elif stat.S_ISREG(status.st_mode):
                project.files[name] = (status.st_size, status.st_mtime_ns)
                size += status.st_size
            elif stat.S_ISDIR(status.st_mode) and _is_shared(path):
                project.shared.append(name)
            elif stat.S_ISDIR(status.st_mode):
                project.folders.append(name)
                pending.append(path)
            if size > MAX_BYTES or len(project.files) + len(project.folders) + len(project.links) > MAX_FILES:
                raise UsageError(
                    f"each trial gets a copy of {root}, and that is over the limit of {MAX_FILES:,} files or "
                    f"{MAX_BYTES >> 20} MiB (reached at {name}). Run the check from the agent's own folder, or "
                    "move large data out and leave a symbolic link"
                )
    return project


def _is_shared(folder: Path) -> bool:
    return folder.name in _SHARED_NAMES or any((folder / marker).exists() for marker in _SHARED_MARKERS)


def copy(project: Project, folder: Path, seen_at: Path) -> None:
    """`seen_at` is where the program will find the copy, so that links within the project lead into it."""
    root = project.root
    for name in ("", *project.folders):
        (folder / name).mkdir()
    for name in project.files:
        shutil.copy2(root / name, folder / name)
    for name in project.links:
        link = root / name
        target = Path(os.path.normpath(link.parent / link.readlink()))
        (folder / name).symlink_to(
            seen_at / target.relative_to(root) if target.is_relative_to(root) else target
        )

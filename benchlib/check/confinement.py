"""A world of its own for one run: no network but its loopback, no socket of the machine's, nothing else to write.

A read-only mount does not keep a program from the Unix sockets in it. Seen through an overlay they lead nowhere,
whenever they were made, so the run gets a new root in which every folder of the machine is one.
"""

import ctypes
import os
import re
import stat
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from benchlib.errors import BenchError
from benchlib.runner import containment

_NEW_MOUNTS, _NEW_IPC, _NEW_PROCESSES = 0x20000, 0x8000000, 0x20000000
_BIND, _RECURSIVE, _PRIVATE, _DETACH = 0x1000, 0x4000, 0x40000, 2
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 0x1
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}
_LIBC = ctypes.CDLL(None, use_errno=True)


def enter(root: Path, writable: Mapping[Path, Path], inside: Sequence[Path], caches: Sequence[Path]) -> None:
    """Returns in a child process, which the caller must not have any threads to lose to.

    `root` is an empty folder to build in. Each key of `writable` shows the file or folder that is its value, except
    that the folders `inside` one stay the machine's. What is written to `caches` is thrown away.
    """
    network = Path("/proc/self/ns/net").readlink()
    containment.leave_network()
    if Path("/proc/self/ns/net").readlink() == network:
        raise BenchError("the kernel refused the program a network of its own")
    own_processes = "--pid" in containment.confinement()
    try:
        _must(_LIBC.unshare(_NEW_MOUNTS | _NEW_IPC | (_NEW_PROCESSES if own_processes else 0)))
        if (
            first := os.fork()
        ):  # only a child is in the new space of processes, and all of it ends with that child
            os.waitpid(first, 0)
            os._exit(0)
        _World(root).build(writable, inside, caches, own_processes)
    except OSError as error:
        raise BenchError(
            f"cannot confine the file system ({error}); that takes Linux 5.12 with overlayfs, or pass --unconfined"
        ) from error


class _World:
    def __init__(self, root: Path) -> None:
        self.root, self.spare = root, root / "dev"
        points = (line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
        points = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), one) for one in points)
        # The kernel lays no overlay on a folder that has a mount somewhere below it.
        self.above_mounts = {parent for point in points for parent in Path(os.fsdecode(point)).parents}

    def build(
        self,
        writable: Mapping[Path, Path],
        inside: Sequence[Path],
        caches: Sequence[Path],
        own_processes: bool,
    ) -> None:
        _mount(None, Path("/"), flags=_PRIVATE | _RECURSIVE)
        _mount("tmpfs", self.root, "tmpfs", options="mode=755")
        for name in ("dev/.empty", "dev/shm", "dev/pts", "proc", "sys"):
            (self.root / name).mkdir(parents=True)
        for path in Path("/").iterdir():
            if path.name not in ("dev", "proc", "sys"):
                self._show(path, needed=path.name == "usr")
        _bind(Path("/sys"), self.root / "sys")
        for name in _DEVICES:
            with suppress(FileNotFoundError):
                _bind(Path("/dev", name), self.root / "dev" / name)
        for name, target in _DEVICE_LINKS.items():
            (self.root / "dev" / name).symlink_to(target)
        for index, cache in enumerate(caches):
            upper, work = (self.spare / f".{name}{index}" for name in ("upper", "work"))
            upper.mkdir()
            work.mkdir()
            with suppress(OSError):  # then it stays read-only
                self._overlay(cache, f",upperdir={upper},workdir={work},userxattr")
        for place, folder in writable.items():
            _bind(folder, self._at(place))
        for folder in inside:
            self._show(folder, needed=True)
        _set_read_only(self.root, True, _AT_RECURSIVE)
        for place in (*writable, *caches):
            with suppress(*(() if place in writable else (OSError,))):
                _set_read_only(self._at(place), False)

        _mount("tmpfs", self.root / "dev/shm", "tmpfs")
        _mount("devpts", self.root / "dev/pts", "devpts", options="newinstance,ptmxmode=666")
        if own_processes:
            _mount("proc", self.root / "proc", "proc")
        else:
            _bind(Path("/proc"), self.root / "proc")
        _bind(self.root / "proc/sys", self.root / "proc/sys")
        _set_read_only(self.root / "proc/sys", True, _AT_RECURSIVE)
        os.chdir(self.root)
        _must(_LIBC.pivot_root(b".", b"."))
        _must(_LIBC.umount2(b".", _DETACH))
        os.chdir("/")

    def _at(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def _show(self, path: Path, needed: bool = False) -> None:
        """Sockets, pipes and devices are left out, and so is whatever cannot be shown safely."""
        try:
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                self._at(path).symlink_to(path.readlink())
            elif stat.S_ISREG(mode):
                _bind(path, self._at(path))
            elif stat.S_ISDIR(mode):
                self._at(path).mkdir(exist_ok=True)
                if path not in self.above_mounts:
                    return self._overlay(path)
                for inner in path.iterdir():
                    self._show(inner)
        except OSError:
            if needed:
                raise

    def _overlay(self, folder: Path, options: str = "") -> None:
        # By descriptor, since a name may hold the commas and colons that divide options.
        handle = os.open(folder, os.O_PATH)
        try:
            layers = f"lowerdir=/proc/self/fd/{handle}:{self.spare}/.empty"
            _mount("overlay", self._at(folder), "overlay", options=layers + options)
        finally:
            os.close(handle)


def _bind(source: Path, target: Path) -> None:
    if not target.exists():
        target.mkdir(parents=True) if source.is_dir() else target.touch()
    _mount(source, target, flags=_BIND | _RECURSIVE)


def _mount(
    source: Path | str | None, target: Path, kind: str = "", flags: int = 0, options: str = ""
) -> None:
    words = (os.fsencode(source or ""), bytes(target), kind.encode())
    _must(_LIBC.mount(*words, ctypes.c_ulong(flags), os.fsencode(options)), target)


def _set_read_only(path: Path, on: bool, flags: int = 0) -> None:
    attributes = struct.pack("4Q", _READ_ONLY * on, _READ_ONLY * (not on), 0, 0)
    number, here, how, size = map(ctypes.c_long, (_SYS_MOUNT_SETATTR, _AT_FDCWD, flags, len(attributes)))
    _must(_LIBC.syscall(number, here, bytes(path), how, attributes, size), path)


def _must(status: int, path: Path | None = None) -> None:
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path and str(path))

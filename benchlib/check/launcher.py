"""The adapter for a user's command: it copies the project into the trial's folder and runs the command there.

It runs in a worker of its own for each trial, so it may change that process at will. Standard library only.
"""

import ctypes
import dataclasses
import json
import os
import re
import shutil
import struct
from pathlib import Path
from typing import Any

from harness import Broken, Result, Trial

_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 0x1

_ASSIGNMENT = re.compile(r"^(\ufeff?[ \t]*(?:export[ \t]+)?(\w+))[ \t]*=[^\r\n]*", re.MULTILINE)


def run(trial: Trial) -> Result:
    plan = json.loads(Path(__file__).with_name("plan.json").read_bytes())
    root, copy = Path(plan["root"]), trial.folder / "project"
    command, env = plan["command"], json.loads(os.environ["BENCHLIB_ENVIRONMENT"])
    overrides = {
        name: value.format(origin=trial.origin, key=trial.api_key)
        for name, value in plan["overrides"].items()
    }
    # A dummy for a key that only a .env file has belongs in that file alone.
    env = {
        name: value
        for name, value in (env | overrides).items()
        if overrides.get(name) != "" and name not in plan["only_in_files"]
    }
    prompt = Path.home() / "prompt"
    try:
        _copy(plan, root, copy)
        for name in plan["dotenvs"]:
            _disarm(root / name, copy / name, overrides)
        for variable, name in (("HOME", "home"), ("TMPDIR", "tmp")):
            env[variable] = str(trial.folder / name)
            (trial.folder / name).mkdir()
        prompt.write_text(trial.prompt + "\n")
        if plan["confined"]:
            _mount_over(root, copy, plan["shared"], [trial.folder, *map(Path, plan["writable"])])
        else:
            command, env = _point_at_copy(root, copy, plan["shared"], command, env)
    except OSError as error:
        raise Broken(f"could not set up the project's copy: {error}") from error
    os.environ.clear()
    there = dataclasses.replace(trial, folder=root if plan["confined"] else copy)
    env["PWD"] = str(there.folder)
    return there.execute("/bin/sh", "-c", 'exec "$@" <"$0"', str(prompt), *command, env=env)


def _copy(plan: dict[str, Any], root: Path, copy: Path) -> None:
    for name in ("", *plan["folders"]):
        (copy / name).mkdir()
    for name in plan["files"]:
        shutil.copy2(root / name, copy / name)
    for name in plan["links"]:
        link = root / name
        target = Path(os.path.normpath(link.parent / link.readlink()))
        (copy / name).symlink_to(copy / target.relative_to(root) if target.is_relative_to(root) else target)


def _disarm(original: Path, copy: Path, overrides: dict[str, str]) -> None:
    """A program may let its .env file win over the environment, so the copy says the same as that."""

    def rewrite(line: re.Match[str]) -> str:
        value = overrides.get(line[2], overrides.get(line[2].upper()))
        return line[0] if value is None else f"{line[1]}={value}" if value else ""

    text = original.read_bytes().decode(errors="surrogateescape")
    copy.unlink()  # it may be a link to the real one
    copy.write_bytes(_ASSIGNMENT.sub(rewrite, text).encode(errors="surrogateescape"))


def _mount_over(root: Path, copy: Path, shared: list[str], writable: list[Path]) -> None:
    """For this thread and its children, put the copy at the project's own path and make the rest read-only.

    That way absolute paths, editable installs and paths beside a source file all lead into the copy.
    """
    libc = ctypes.CDLL(None, use_errno=True)

    def must(status: int) -> None:
        if status:
            cause = os.strerror(ctypes.get_errno())
            raise Broken(
                f"cannot confine the file system ({cause}); that takes Linux 5.12, or pass --unconfined"
            )

    def mount(source: Path, target: Path, flags: int = _MS_BIND) -> None:
        must(libc.mount(bytes(source), bytes(target), None, ctypes.c_ulong(flags | _MS_REC), None))

    def set_attributes(path: Path, on: int, off: int, flags: int = 0) -> None:
        attributes = struct.pack("4Q", on, off, 0, 0)
        number, here, how, size = map(ctypes.c_long, (_SYS_MOUNT_SETATTR, _AT_FDCWD, flags, len(attributes)))
        must(libc.syscall(number, here, bytes(path), how, attributes, size))

    must(libc.unshare(_CLONE_NEWNS))
    mount(Path("/"), Path("/"), _MS_PRIVATE)
    for folder in writable:
        mount(folder, folder)
    for name in shared:
        (copy / name).mkdir()
        mount(root / name, copy / name)
    mount(copy, root)
    set_attributes(Path("/"), _READ_ONLY, 0, _AT_RECURSIVE)
    for folder in (root, *writable):
        set_attributes(folder, 0, _READ_ONLY)


def _point_at_copy(
    root: Path, copy: Path, shared: list[str], command: list[str], env: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Without mounts, the best that can be done is to change the paths that we can see."""
    for name in shared:
        if Path(name).name != ".git":  # through a link, an agent's commits would be real
            (copy / name).symlink_to(root / name)

    def moved(text: str) -> str:
        return re.sub(rf"(?<![^=:\s]){re.escape(str(root))}(?![^/:\s])", lambda _: str(copy), text)

    # An editable install points at the real project, so the copy has to be found first.
    search = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(root / "src"), str(root)]))
    env = {name: moved(value) for name, value in (env | {"PYTHONPATH": search}).items()}
    return list(map(moved, command)), env

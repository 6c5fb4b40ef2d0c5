"""Runs a user's command in a copy of their project."""

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchlib.check import attempts, confinement, timers, variables
from benchlib.check.keeper import Report
from benchlib.check.project import Project, copy
from benchlib.errors import BenchError
from benchlib.wires.parts import Json


@dataclass
class Launcher:
    """A Player."""

    command: Sequence[str]
    project: Project
    env: dict[str, str]
    overrides: dict[str, str]
    dotenvs: dict[str, bytes]
    only_in_files: set[str]
    stdin: Path
    confined: bool
    bytecode: Path | None

    def enter(self, folder: Path) -> list[int]:
        root, ours = self.project.root, folder / "project"
        if not ours.exists():  # it does when a session is resumed
            copy(self.project, ours, root if self.confined else ours)
            for name in ("home", "tmp", "root"):
                (folder / name).mkdir()
            for name in self.project.shared:
                if not self.confined and Path(name).name != ".git":  # through a link, commits would be real
                    (ours / name).symlink_to(root / name)
        if not self.confined:
            return []
        # At the project's own path, absolute paths and editable installs lead into the copy.
        places = (folder / "home", folder / "tmp", timers.folder_of(folder), self.bytecode)
        writable = {place: place for place in places if place and place.exists()} | {root: ours}
        if (resolver := Path("/etc/resolv.conf").resolve()).exists():  # without one, loopback is asked anyway
            (folder / "resolver").write_text(attempts.RESOLVER)
            writable[resolver] = folder / "resolver"
        cache = Path(self.env.get("UV_CACHE_DIR", root)).resolve()
        caches = [cache] if cache.is_dir() and not cache.is_relative_to(root) else []
        confinement.enter(folder / "root", writable, [root / name for name in self.project.shared], caches)
        return attempts.listen()

    def act(self, folder: Path, origin: str, report: Report) -> Json:
        here = self.project.root if self.confined else folder / "project"
        overrides = variables.filled(self.overrides, origin)
        for name, text in self.dotenvs.items():
            (here / name).unlink(missing_ok=True)  # it may be a link to the real one
            (here / name).write_bytes(variables.disarmed(text, overrides))
        # A dummy for a key that only a .env file has belongs in that file alone.
        env = {
            name: value
            for name, value in (self.env | overrides).items()
            if overrides.get(name) != "" and name not in self.only_in_files
        }
        command, env = (self.command, env) if self.confined else self._pointed_at(here, env)
        env |= {"HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp"), "PWD": str(here)}
        if timers.folder_of(folder).exists():
            env |= timers.node_options(folder, env.get("NODE_OPTIONS", ""))
        with self.stdin.open("rb") as stdin:
            # Through a shell, which also runs a script that has no first line.
            words = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
            status = subprocess.call(words, cwd=here, env=env, stdin=stdin, start_new_session=True)
        if status < 0:
            raise BenchError(f"{Path(command[0]).name} was killed by signal {-status}")
        return {"outcome": "returned", "exit_code": status}

    def unfinished(self, ours: Collection[int | None]) -> Collection[str]:
        return ()

    def _pointed_at(self, ours: Path, env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        """Without mounts, the best that can be done is to change the paths that we can see."""
        root = self.project.root

        def moved(text: str) -> str:
            return re.sub(rf"(?<![^=:\s]){re.escape(str(root))}(?![^/:\s])", lambda _: str(ours), text)

        # An editable install points at the real project, so the copy has to be found first.
        search = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(root / "src"), str(root)]))
        env = {name: moved(value) for name, value in (env | {"PYTHONPATH": search}).items()}
        return list(map(moved, self.command)), env

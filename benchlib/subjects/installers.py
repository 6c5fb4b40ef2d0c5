"""uv and npm: from a manifest's packages to a lock, and from a lock to a folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import distributions
from pathlib import Path

from uv import find_uv_bin

from benchlib.errors import BenchError, MissingRuntime
from benchlib.scratch import scratch
from benchlib.subjects.catalog import Subject
from benchlib.subjects.tether import tethered

# Several subjects do not install on 3.14. uv fetches an interpreter if the machine has none in range.
_PYTHONS = ">=3.11,<3.14"
ON_OLDEST_PYTHON = "# Install on Python 3.11.\n"  # as a lock's first line
_NPM_FLAGS = ["--ignore-scripts", "--no-audit", "--no-fund", "--omit-lockfile-registry-resolved"]
UV_LOCK_FLAGS = ["--universal", "--python-version=3.11", "--no-header", "--no-annotate"]
RUNTIMES = {"python", "node"}  # recorded beside the packages
_NO_SOLUTION = re.compile(r"No solution found|\b(ERESOLVE|ETARGET|ENOVERSIONS)\b")


class Unsatisfiable(BenchError):
    """The index answered, and holds no set of packages that fits."""


def find_node(subject: Subject) -> tuple[Path, str]:
    """The Node that runs a subject, and its version."""
    node = shutil.which("node", path=_search_path())
    version = (
        subprocess.run([node, "--version"], capture_output=True, text=True).stdout.strip() if node else ""
    )
    major = re.match(r"v(\d+)", version)
    if not node or not major or int(major[1]) < subject.manifest.node:
        raise MissingRuntime(
            f"{subject.name} needs Node {subject.manifest.node} or newer, and found {version or 'none'}. "
            "Put Node 24 on PATH, or install micromamba, delete .venv and run `make study`."
        )
    return Path(node), version.removeprefix("v")


def resolve(subject: Subject, wanted: dict[str, str] | None = None, before: datetime | None = None) -> str:
    """A new lock: of the manifest's packages unless others are `wanted`, from what was out `before` a time."""
    wanted = pins(subject) if wanted is None else wanted
    with scratch() as folder:
        if subject.manifest.runtime == "node":
            find_node(subject)
            _write_package_json(folder, {name: pin or "*" for name, pin in wanted.items()})
            dated = [f"--before={before.isoformat()}"] if before else []
            _run(subject, folder, "npm", "install", "--package-lock-only", *_NPM_FLAGS, *dated)
            return (folder / "package-lock.json").read_text("utf-8")
        (folder / "wanted.in").write_text("\n".join(name + pin for name, pin in wanted.items()))
        flags = [*UV_LOCK_FLAGS, *([f"--exclude-newer={before.isoformat()}"] if before else [])]
        _run(subject, folder, find_uv_bin(), "pip", "compile", "wanted.in", "-o", "lock.txt", *flags)
        return (folder / "lock.txt").read_text("utf-8")


def install(subject: Subject, lock: str, folder: Path) -> None:
    (folder / subject.lock_path.name).write_text(lock, "utf-8")
    if subject.manifest.runtime == "node":
        _write_package_json(folder, json.loads(lock)["packages"][""].get("dependencies", {}))
        _run(subject, folder, "npm", "ci", *_NPM_FLAGS)
        return
    uv = find_uv_bin()
    _run(
        subject,
        folder,
        uv,
        "venv",
        ".",
        "--allow-existing",
        "--no-project",
        "--python",
        "3.11" if lock.startswith(ON_OLDEST_PYTHON) else _PYTHONS,
        "--python-preference=system",
    )
    # uv links files from its cache, and a patch must not reach that.
    copy = ["--link-mode=copy"] if subject.manifest.patch else []
    _run(
        subject,
        folder,
        uv,
        "pip",
        "install",
        "--python=bin/python",
        "--no-deps",
        "-r",
        subject.lock_path.name,
        *copy,
    )


def packages_folder(subject: Subject, folder: Path) -> Path:
    if subject.manifest.runtime == "node":
        return folder / "node_modules"
    return next(folder.glob("lib/python*/site-packages"))


def installed_versions(subject: Subject, folder: Path) -> dict[str, str]:
    """Read from the environment itself, which is all that a worker can import."""
    packages, node = packages_folder(subject, folder), subject.manifest.runtime == "node"
    found = {}
    for name in package_names(subject):
        if node and (path := packages / name / "package.json").exists():
            found[name] = json.loads(path.read_bytes())["version"]
        elif not node and (installed := list(distributions(name=name, path=[str(packages)]))):
            found[name] = installed[0].version
        elif not (subject.version and found):  # an old release can predate the packages that go with it
            raise BenchError(
                f"{subject.name}: its lock lacks a package that its manifest names; "
                f"run `benchlib lock {subject.folder}`"
            )
    if node:
        return found | {"node": find_node(subject)[1]}
    return found | {"python": packages.parent.name.removeprefix("python")}


def pins(subject: Subject) -> dict[str, str]:
    """Each of the manifest's packages, with its extras, and what follows that."""
    return dict(map(_split, subject.manifest.packages))


def package_names(subject: Subject) -> list[str]:
    return [name.partition("[")[0] for name in pins(subject)]


def _split(package: str) -> tuple[str, str]:
    """`name[extra]==1.0` or `@scope/name@1.0` into the name and what follows it."""
    match = re.fullmatch(r"(@?[\w./-]+(?:\[.*\])?)@?(.*)", package)
    if not match:
        raise BenchError(f"{package!r} is not a package name")
    return match[1], match[2]


def _write_package_json(folder: Path, dependencies: dict[str, str]) -> None:
    (folder / "package.json").write_text(json.dumps({"name": "subject", "dependencies": dependencies}))


def _search_path() -> str:
    # environment.yml puts Node beside Python, and that environment need not be activated.
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])


def _run(subject: Subject, folder: Path, *command: str) -> None:
    if not shutil.which(command[0], path=_search_path()):
        raise MissingRuntime(f"{subject.name} needs {command[0]}, which is not on PATH")
    run_installer(subject.name, command, folder)


def run_installer(name: str, command: Sequence[str], folder: Path) -> str:
    # A notebook's kernel forces colour, and the output is read and quoted.
    env = {name: value for name, value in os.environ.items() if name not in ("FORCE_COLOR", "CLICOLOR_FORCE")}
    with tethered(command, folder, env | {"PATH": _search_path()}, subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read().decode(errors="replace")
        if process.wait():
            kind = Unsatisfiable if _NO_SOLUTION.search(output) else BenchError
            raise kind(f"could not install {name}:\n{output.strip()[-2000:]}")
    return output

"""Servers and gateways: a folder with a server.toml, and the one installed copy that is ever run."""

import json
import platform
import shutil
import tomllib
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock

from benchlib.errors import MissingRuntime, UsageError, one_of
from benchlib.paths import cache
from benchlib.runner import containment
from benchlib.servers.model import FAMILIES
from benchlib.subjects import environments, installers
from benchlib.subjects.catalog import LOCK_NAMES, Subject, short_hash
from benchlib.subjects.manifest import Manifest
from benchlib.wires import WIRES

PROGRAMS = Path(__file__).with_name("programs")
CONDA_TOOLS = ("micromamba", "mamba", "conda")


class Setup(msgspec.Struct, forbid_unknown_fields=True):
    """One start of a program: with a family's scripted model, or in front of our fake server."""

    family: str = ""
    upstream: str = ""
    wires: list[str] = []  # when it lacks some of the program's
    values: dict[str, str] = {}


class Program(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    runtime: Literal["conda", "python", "node"]
    packages: list[str]  # the first is the program itself
    command: str
    ready: str  # a path that answers once it has started
    wires: list[str]
    setups: dict[str, Setup]
    by_name_only: bool = False  # too large to install for a run that names no server
    listens_everywhere: bool = (
        False  # it cannot be bound to loopback, so it runs only in a network of its own
    )
    then: str = ""  # a command to run once it has started
    env: dict[str, str] = {}
    files: dict[str, str] = {}
    headers: dict[str, str] = {}


class Installed(msgspec.Struct):
    name: str
    program: Program
    version: str
    folder: str
    path: list[str]  # its commands are in the first of these


def names() -> list[str]:
    return sorted(manifest.parent.name for manifest in PROGRAMS.glob("*/server.toml"))


def find(spec: str) -> tuple[Path, Program]:
    """By name, or by the path of its folder."""
    folder = Path(spec).expanduser().resolve() if "/" in spec else PROGRAMS / one_of("server", spec, names())
    try:
        program = msgspec.convert(tomllib.loads((folder / "server.toml").read_text("utf-8-sig")), Program)
        if not (program.packages and program.setups and program.wires):
            raise ValueError("it needs at least one package, one setup and one wire")
        for setup in program.setups.values():
            for wire in [*program.wires, *setup.wires, *filter(None, [setup.upstream])]:
                one_of("wire", wire, WIRES)
            if not setup.upstream:
                one_of("family", setup.family, FAMILIES)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"cannot read {folder / 'server.toml'}: {error}") from error
    return folder, program


def install(spec: str) -> Installed:
    folder, program = find(spec)
    if program.listens_everywhere and not containment.confinement():
        raise MissingRuntime(
            f"{folder.name} listens on every interface, and this machine cannot give it a network of its own. "
            "Run it on Linux with user namespaces allowed."
        )
    if program.runtime == "conda":
        prefix, version = _from_conda_forge(folder.name, program.packages)
        return Installed(folder.name, program, version, str(prefix), [str(prefix / "bin")])
    subject = _as_subject(folder, program)
    if not subject.lock_path.exists():  # a new server's first run
        subject.lock_path.write_text(installers.resolve(subject), "utf-8")
    environment = environments.prepare(subject)
    path = [environment.folder / "bin"]
    if program.runtime == "node":
        path = [environment.folder / "node_modules/.bin", installers.find_node(subject)[0].parent]
    return Installed(folder.name, program, environment.version, str(environment.folder), list(map(str, path)))


def _as_subject(folder: Path, program: Program) -> Subject:
    """What the installers of subjects need, to make a lock or to install from one."""
    table: dict[str, object] = {
        "runtime": program.runtime,
        "packages": program.packages,
        "wires": [],
        "styles": {},
    }
    manifest = msgspec.convert(table | {"notes": {"title": folder.name}}, Manifest)
    return Subject(folder.name, manifest, folder, folder / LOCK_NAMES[program.runtime], {})


def _from_conda_forge(name: str, pins: list[str]) -> tuple[Path, str]:
    digest = short_hash(*map(str.encode, [*pins, platform.machine()]))
    prefix = cache() / "environments" / f"{name}-{digest}"
    whole = prefix / ".benchlib-whole"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not whole.exists():
            tool = next(filter(None, map(shutil.which, CONDA_TOOLS)), None)
            if not tool:
                raise MissingRuntime(
                    f"{name} comes from conda-forge. Put micromamba, mamba or conda on PATH, and run this again."
                )
            shutil.rmtree(prefix, ignore_errors=True)
            options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
            installers.run_installer(
                name, [tool, "create", *options, f"--prefix={prefix}", *pins], prefix.parent
            )
            whole.touch()
    packages = [json.loads(file.read_bytes()) for file in prefix.glob("conda-meta/*.json")]
    return prefix, {package["name"]: package["version"] for package in packages}[pins[0].partition("=")[0]]

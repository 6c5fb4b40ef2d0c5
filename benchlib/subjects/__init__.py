"""Subjects: a folder with a manifest, a lock file and an adapter. See docs/adding-a-subject.md."""

import hashlib
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from benchlib.cases.case import Manners
from benchlib.cases.shapes import SHAPES, OwnTool
from benchlib.errors import UsageError, one_of
from benchlib.paths import ADAPTERS, PACKAGE
from benchlib.wires import WIRES

LOCK_NAMES = {"python": "requirements.lock", "node": "package-lock.json"}
GROUPS = ("original", "all")


class _Table(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Style(_Table):
    streamed: bool
    wires: list[str] = []  # when it lacks some of the subject's
    settings: dict[str, Any] = {}


class Unsupported(_Table):
    """Trials that cannot be run. An empty selector matches everything."""

    reason: str
    wire: str = ""
    style: str = ""
    shape: str = ""


class Report(_Table):
    url: str
    date: str
    status: str


class Notes(_Table):
    """For the write-up. Editing these does not make a subject's records stale."""

    title: str
    original: bool = False
    example: bool = False  # the write-up follows this subject, so its `file` shape is swept too
    cause: str = ""
    upstream: list[Report] = []
    remedy: str = ""
    remarks: str = ""


class Manifest(_Table):
    notes: Notes
    runtime: Literal["python", "node"]
    packages: list[str]  # the first is the subject itself
    wires: list[str]  # the first is the default
    styles: dict[str, Style]  # the first is the quickstart's
    kind: Literal["library", "command"] = "library"
    base: str = ""
    node: int = 22
    shapes: list[str] = []
    tools: dict[str, OwnTool] = {}
    manners: Manners = Manners()
    settings: dict[str, Any] = {}
    env: dict[str, str] = {}
    include: list[str] = []
    patch: str = ""
    overlap: bool = True
    unsupported: list[Unsupported] = []


@dataclass(frozen=True)
class Subject:
    name: str
    manifest: Manifest
    folder: Path
    lock_path: Path
    code: dict[str, Path]  # what the worker can import, by file name
    version: str = ""  # asked for with NAME@VERSION, in place of the lock

    @property
    def shapes(self) -> list[str]:
        if self.manifest.shapes:
            return self.manifest.shapes
        if self.manifest.kind == "command":
            return list(self.manifest.tools)
        return [shape for shape in SHAPES if shape != "shell"]

    @property
    def rows(self) -> list[tuple[str, str]]:
        """Each wire with each style that it has."""
        return [
            (wire, name)
            for wire in self.manifest.wires
            for name, style in self.manifest.styles.items()
            if wire in (style.wires or self.manifest.wires)
        ]

    @property
    def patch(self) -> bytes:
        return (self.folder / self.manifest.patch).read_bytes() if self.manifest.patch else b""

    def digest(self, lock: str) -> str:
        """Changes whenever anything that decides the subject's behaviour does."""
        behaviour = msgspec.structs.replace(self.manifest, notes=Notes(title=""))
        sources = [path.read_bytes() for _, path in sorted(self.code.items())]
        return short_hash(lock.encode(), self.patch, msgspec.json.encode(behaviour), *sources)


def short_hash(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


def names() -> list[str]:
    return sorted(manifest.parent.name for manifest in ADAPTERS.glob("*/manifest.toml"))


def find(spec: str | Path) -> Subject:
    """By name or by the path of its folder, with @VERSION or @latest after either."""
    head, slash, tail = str(spec).rstrip("/").rpartition("/")
    name, at, version = tail.partition("@")
    if at and not re.fullmatch(r"[A-Za-z0-9][\w.+-]*", version):
        raise UsageError(f"{spec}: after @ comes a version number or 'latest'")
    if slash or isinstance(spec, Path):
        folder = Path(head + slash + name).expanduser().resolve()
    else:
        folder = ADAPTERS / one_of("subject", name, names())

    table = _read_manifest(folder)
    base = find(table["base"]) if table.get("base") else None
    manifest = _validated(
        folder, (msgspec.to_builtins(base.manifest) | {"notes": {}} if base else {}) | table
    )
    adapter = next(folder.glob("adapter.*[ys]"), None)  # .py or .mjs
    code = dict(base.code) if base else {}
    if adapter:
        code = {name.replace("adapter.", "base."): path for name, path in code.items()} | {
            adapter.name: adapter
        }
    elif not base:
        raise UsageError(f"{folder} has no adapter.py or adapter.mjs")
    for included in table.get("include", ()):
        source = folder / included if (folder / included).is_file() else PACKAGE / included
        if not source.is_file():
            raise UsageError(f"{folder / 'manifest.toml'}: there is no file {included} to include")
        code[source.name] = source
    lock_path = base.lock_path if base and "packages" not in table else folder / LOCK_NAMES[manifest.runtime]
    return Subject(folder.name + at + version, manifest, folder, lock_path, code, version)


def expand(specs: Iterable[str]) -> list[str]:
    """Replace each group with its subjects."""
    expanded = []
    for spec in specs:
        if spec in GROUPS:
            expanded += [name for name in names() if spec == "all" or find(name).manifest.notes.original]
        else:
            expanded.append(spec)
    return list(dict.fromkeys(expanded))


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.toml"
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from error


def _validated(folder: Path, table: dict[str, Any]) -> Manifest:
    try:
        manifest = msgspec.convert(table, Manifest)
        if not (manifest.wires and manifest.styles):
            raise UsageError("it needs at least one wire and one style")
        for wire in [*manifest.wires, *(wire for style in manifest.styles.values() for wire in style.wires)]:
            one_of("wire", wire, WIRES)
        for shape in [*manifest.shapes, *manifest.tools]:
            one_of("shape", shape, SHAPES)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{folder / 'manifest.toml'}: {error}") from error
    return manifest

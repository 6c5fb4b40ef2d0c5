"""Finding a subject: a folder with a manifest, a lock file and an adapter."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchlib.cases.shapes import SHAPES
from benchlib.errors import UsageError, one_of
from benchlib.paths import ADAPTERS, PACKAGE
from benchlib.subjects.manifest import Manifest, Notes, read, validated

LOCK_NAMES = {"python": "requirements.lock", "node": "package-lock.json"}
GROUPS = ("original", "all")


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
    def language(self) -> str:
        """The suffix of its adapter's files."""
        return ".mjs" if "adapter.mjs" in self.code else ".py"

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

    table = read(folder)
    base = find(table["base"]) if table.get("base") else None
    manifest = validated(folder, (msgspec.to_builtins(base.manifest) | {"notes": {}} if base else {}) | table)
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

"""Finding a subject: a folder with a manifest, a lock file and an adapter."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import msgspec
from packaging.version import InvalidVersion, Version

from benchlib.cases.shapes import SHAPES
from benchlib.errors import UsageError, one_of
from benchlib.paths import ADAPTERS, PACKAGE
from benchlib.subjects.manifest import Manifest, Notes, read, validated

LOCK_NAMES = {"python": "requirements.lock", "node": "package-lock.json"}
GROUPS = ("original", "all")
GUARDED = "+http-guard"
LOCAL = "local"  # marks what was measured with a working copy
_PROJECT_FILES = {"python": ("pyproject.toml", "setup.py"), "node": ("package.json",)}


@dataclass(frozen=True)
class Subject:
    name: str
    manifest: Manifest
    folder: Path
    lock_path: Path
    code: dict[str, Path]  # what the worker can import, by file name
    version: str = ""  # asked for with NAME@VERSION, in place of the lock
    guarded: bool = False  # its requests go through the HTTP guard
    working_copies: tuple[Path, ...] = ()  # each takes the place of a locked package

    @property
    def shapes(self) -> list[str]:
        if self.manifest.shapes:
            return self.manifest.shapes
        if self.manifest.kind == "command":
            return list(self.manifest.tools)
        return [name for name, shape in SHAPES.items() if not (shape.built_in or shape.raw)]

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

    def unsupported(self, wire: str, style: str, shape: str, lead: str = "none") -> str:
        """The manifest's reason why such a trial cannot be run, if it has one."""
        for rule in self.manifest.unsupported:
            selectors = ((rule.wire, wire), (rule.style, style), (rule.shape, shape), (rule.lead, lead))
            if all(selector in ("", value) for selector, value in selectors):
                return rule.reason
        return ""

    def digest(self, lock: str) -> str:
        """Changes whenever anything that decides the subject's behaviour does."""
        behaviour = msgspec.structs.replace(self.manifest, notes=Notes(title=""))
        sources = [path.read_bytes() for _, path in sorted(self.code.items())]
        if self.guarded:
            sources += [path.read_bytes() for path in sorted(PACKAGE.glob("guards/http_guard/*.py"))]
        return short_hash(lock.encode(), self.patch, msgspec.json.encode(behaviour), *sources)


def short_hash(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


def version_number(version: str) -> Version | None:
    """None for a label that has no order, such as `latest` or a commit's hash."""
    try:
        return Version(version)
    except InvalidVersion:
        return None


def names() -> list[str]:
    return sorted(manifest.parent.name for manifest in ADAPTERS.glob("*/manifest.toml"))


def guarded_names() -> list[str]:
    """What the study puts behind the HTTP guard: every subject that is not a fix already."""
    return [name + GUARDED for name in names() if not find(name).manifest.notes.fix_for]


def find(spec: str | Path) -> Subject:
    """By name or by the path of its folder, with +http-guard, and then @VERSION or @latest, after either."""
    head, slash, tail = str(spec).rstrip("/").rpartition("/")
    name, at, version = tail.partition("@")
    if at and not re.fullmatch(r"[A-Za-z0-9][\w.+-]*", version):
        raise UsageError(f"{spec}: after @ comes a version number or 'latest'")
    if name.endswith(GUARDED):
        bare = head + slash + name.removesuffix(GUARDED) + at + version
        return _behind_the_guard(find(Path(bare) if isinstance(spec, Path) else bare))
    if slash or isinstance(spec, Path):
        folder = Path(head + slash + name).expanduser().resolve()
    else:
        folder = ADAPTERS / one_of("subject", name, names())

    table = read(folder)
    base = find(table["base"] + ("" if "packages" in table else at + version)) if table.get("base") else None
    manifest = validated(folder, (msgspec.to_builtins(base.manifest) | {"notes": {}} if base else {}) | table)
    adapter = next(folder.glob("adapter.*[ys]"), None)  # .py or .mjs
    code = dict(base.code) if base else {}
    if adapter:
        code = {name.replace("adapter.", "base."): path for name, path in code.items()} | {
            adapter.name: adapter
        }
        if earlier := _earlier_adapter(folder, version):
            code |= {f"current{adapter.suffix}": adapter, adapter.name: earlier}
    elif not base:
        raise UsageError(f"{folder} has no adapter.py or adapter.mjs")
    for included in table.get("include", ()):
        source = folder / included if (folder / included).is_file() else PACKAGE / included
        if not source.is_file():
            raise UsageError(f"{folder / 'manifest.toml'}: there is no file {included} to include")
        code[source.name] = source
    lock_path = base.lock_path if base and "packages" not in table else folder / LOCK_NAMES[manifest.runtime]
    return Subject(folder.name + at + version, manifest, folder, lock_path, code, version)


def _earlier_adapter(folder: Path, version: str) -> Path | None:
    """before-1.0.py drives the releases below 1.0, down to those of the next such file."""
    if not (wanted := version_number(version)):
        return None
    limits = {}
    for path in folder.glob("before-*.*[ys]"):
        if not (limit := version_number(path.stem.removeprefix("before-"))):
            raise UsageError(f"{path}: after 'before-' comes a version number")
        limits[limit] = path
    wanted = Version(wanted.base_version)  # 1.0b1 has the interface of 1.0
    return next((limits[limit] for limit in sorted(limits) if wanted < limit), None)


def with_working_copies(
    subject: Subject, paths: str | PathLike[str] | Iterable[str | PathLike[str]]
) -> Subject:
    """It gets a name of its own, so that its records never pass for a release's."""
    given = [paths] if isinstance(paths, str | PathLike) else paths
    folders = tuple(dict.fromkeys(Path(path).expanduser().resolve() for path in given))
    marks = _PROJECT_FILES[subject.manifest.runtime]
    for folder in folders:
        if not any((folder / mark).is_file() for mark in marks):
            raise UsageError(
                f"{folder} is no working copy for {subject.name}: it has no {' or '.join(marks)}"
            )
    name = f"{subject.name}{'+' if subject.version else '@'}{LOCAL}"
    return replace(subject, name=name, working_copies=folders) if folders else subject


def _behind_the_guard(subject: Subject) -> Subject:
    if subject.guarded:
        raise UsageError(f"{subject.name} is behind the HTTP guard already")
    name, at, version = subject.name.partition("@")
    notes = Notes(title=f"{subject.manifest.notes.title} behind the HTTP guard", fix_for=name)
    manifest = msgspec.structs.replace(subject.manifest, notes=notes)
    return replace(subject, name=name + GUARDED + at + version, manifest=manifest, guarded=True)


def expand(specs: Iterable[str]) -> list[str]:
    """Replace each group with its subjects."""
    expanded = []
    for spec in specs:
        if spec in GROUPS:
            expanded += [name for name in names() if spec == "all" or find(name).manifest.notes.original]
        else:
            expanded.append(spec)
    return list(dict.fromkeys(expanded))

"""What a subject's manifest.toml holds. See docs/adding-a-subject.md."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal

import msgspec

from benchlib.cases.case import Manners
from benchlib.cases.shapes import SHAPES, OwnTool
from benchlib.errors import UsageError, one_of
from benchlib.wires import WIRES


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
    lead: str = ""


class Report(_Table):
    url: str
    date: str
    status: str


class Notes(_Table):
    """For the write-up. Editing these does not make a subject's records stale."""

    title: str
    # Its role. With none of these, it is a product in its own right.
    variant_of: str = ""
    fix_for: str = ""
    superseded_by: str = ""
    quickstart: bool | None = (
        None  # whether its product's quickstart is this; by default, unless it is a variant
    )
    original: bool = False
    example: bool = False  # the write-up follows this subject, so its `file` shape is swept too
    cause: str = ""
    upstream: list[Report] = []
    remedy: str = ""
    remarks: str = ""

    @property
    def is_quickstart(self) -> bool:
        return not self.variant_of if self.quickstart is None else self.quickstart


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
    in_text: str = ""
    manners: Manners = Manners()
    settings: dict[str, Any] = {}
    env: dict[str, str] = {}
    include: list[str] = []
    patch: str = ""
    overlap: bool = True
    unsupported: list[Unsupported] = []


def read(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.toml"
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from error


def validated(folder: Path, table: dict[str, Any]) -> Manifest:
    try:
        manifest = msgspec.convert(table, Manifest)
        if not (manifest.wires and manifest.styles):
            raise UsageError("it needs at least one wire and one style")
        if (
            sum(map(bool, (manifest.notes.variant_of, manifest.notes.fix_for, manifest.notes.superseded_by)))
            > 1
        ):
            raise UsageError("give at most one of variant_of, fix_for and superseded_by")
        if manifest.in_text and "{arguments}" not in manifest.in_text:
            raise UsageError("in_text needs {arguments}")
        for package in manifest.packages:
            if re.search(r"@\s*(file:|link:|[./~]*/)", package):
                raise UsageError(f"{package} cannot be locked; name a release, and give the folder to --with")
        for wire in [*manifest.wires, *(wire for style in manifest.styles.values() for wire in style.wires)]:
            one_of("wire", wire, WIRES)
        for shape in [*manifest.shapes, *manifest.tools]:
            one_of("shape", shape, SHAPES)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{folder / 'manifest.toml'}: {error}") from error
    return manifest

"""What a subject is to the study: a product, or a variant, fix, old package or other release of one."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from benchlib.errors import BenchError, UsageError
from benchlib.outputs import write_atomically
from benchlib.paths import ADAPTERS
from benchlib.subjects import catalog
from benchlib.subjects.catalog import Subject
from benchlib.subjects.manifest import Notes

Role = Literal["product", "variant", "fix", "superseded", "release"]


class About(msgspec.Struct, omit_defaults=True):
    notes: Notes
    role: Role = "product"
    parent: str = ""  # the subject that it is a variant, fix or release of, or is otherwise built on
    wire: str = ""  # its first, which is its quickstart's


def about(subject: Subject) -> About:
    notes = subject.manifest.notes
    parents: dict[Role, str] = {
        "release": subject.name.partition("@")[0] if "@" in subject.name else "",
        "fix": notes.fix_for,
        "variant": notes.variant_of,
        "superseded": notes.superseded_by,
    }
    wire = subject.manifest.wires[0]
    stated = (About(notes, role, parent, wire) for role, parent in parents.items() if parent)
    return next(stated, About(notes, parent=subject.manifest.base, wire=wire))


def keep(subject: Subject, folder: Path) -> None:
    """Leave a subject's notes beside its records, if its name alone would not lead back to them."""
    if subject.folder.parent == ADAPTERS:
        _kept_at(folder, subject.name).unlink(missing_ok=True)
    else:
        write_atomically(_kept_at(folder, subject.name), msgspec.json.encode(about(subject)))


def look_up(name: str, folder: Path | None = None) -> About:
    """For a subject that is named in the records in `folder`."""
    if "/" not in name:
        if folder and (path := _kept_at(folder, name)).is_file():
            try:
                return msgspec.json.decode(path.read_text("utf-8-sig"), type=About)
            except (msgspec.DecodeError, ValueError) as error:
                raise BenchError(f"{path}: {error}") from error
        with suppress(UsageError):
            return about(catalog.find(name))
    # Records with no manifest behind them, such as those of format 1, say this only by NAME+FIX or NAME@VERSION.
    if match := re.fullmatch(r"(.+)(@).+|(.+)\+.+", name):
        return About(Notes(title=name), "release" if match[2] else "fix", match[1] or match[3])
    return About(Notes(title=name))


def _kept_at(folder: Path, name: str) -> Path:
    return folder / f"{name}.about.json"

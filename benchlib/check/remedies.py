"""The study's remedies for the frameworks that an agent's source imports."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from benchlib.subjects import catalog

_RUNTIMES = {".py": "python"} | dict.fromkeys((".js", ".mjs", ".cjs", ".ts", ".mts"), "node")
_IMPORT = re.compile(r"""\b(?:from|import|require)[ ("']+([\w@./-]+)""")
_IN_PART = "A remedy inside a framework may stop only some cuts: see docs/fixes.md, and check again."


def remedies_for(starts: Iterable[Path], neighbours: Collection[Path] = ()) -> list[str]:
    """Reads the files that the agent starts from, and those neighbours that they seem to import."""
    imports: set[tuple[str, str]] = set()
    unread = {path for path in neighbours if path.suffix in _RUNTIMES}
    reading = {path for path in starts if path.suffix in _RUNTIMES and path.is_file()} or unread
    while reading:
        for path in reading:
            modules = _IMPORT.findall(path.read_text("utf-8-sig", "replace"))
            imports |= {(_RUNTIMES[path.suffix], module) for module in modules}
        words = {word for _, module in imports for word in re.split(r"[./]", module) if word}
        unread = unread - reading
        reading = {path for path in unread if {path.stem, path.parent.name} & words}

    remedies = []
    for manifest in (catalog.find(name).manifest for name in catalog.names()):
        if manifest.notes.remedy and manifest.kind == "library":
            package = re.split(r"(?<=.)[@=<>\[]", manifest.packages[0])[0]
            pattern = re.escape(package).replace(r"\-", "[-_.]") + r"(?![\w-])"
            if any(runtime == manifest.runtime and re.match(pattern, module) for runtime, module in imports):
                remedies.append(f"For {manifest.notes.title}: {manifest.notes.remedy}")
    return remedies + [_IN_PART] * bool(remedies)

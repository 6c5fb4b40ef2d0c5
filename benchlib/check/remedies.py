"""The study's remedies for the frameworks that an agent's source imports."""

import re
from collections.abc import Iterable
from pathlib import Path

from benchlib import subjects

_SUFFIXES = {"python": (".py",), "node": (".js", ".mjs", ".cjs", ".ts", ".mts")}


def remedies_for(sources: Iterable[Path]) -> list[str]:
    texts = dict.fromkeys(_SUFFIXES, "")
    for source in sources:
        for runtime, suffixes in _SUFFIXES.items():
            if source.suffix in suffixes and source.is_file():
                texts[runtime] += source.read_text("utf-8-sig", "replace") + "\n"
    remedies = []
    for manifest in (subjects.find(name).manifest for name in subjects.names()):
        if manifest.notes.remedy and manifest.kind == "library":
            package = re.split(r"(?<=.)[@=<>\[]", manifest.packages[0])[0]
            module = re.escape(package).replace(r"\-", "[-_.]")
            if re.search(rf"""\b(from|import|require)[\s("']+{module}(?![\w-])""", texts[manifest.runtime]):
                remedies.append(f"For {manifest.notes.title}: {manifest.notes.remedy}")
    return remedies

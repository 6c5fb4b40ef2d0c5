"""A JavaScript adapter as plain code: its files joined, without the parts for other wires and styles."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

_OUR_IMPORT = re.compile(r'(?m)^import .* from "\./(.+)";\n')
_IMPORT = re.compile(r"(?m)^import .*;\n")
# As an entry of a table, a method of one, or a branch. Each must be laid out as our adapters lay them out.
_PART_FOR = r'(?m)^  (?:{0}: .*,\n|(?:async {0}\(.*|if \(wire === "{0}"\)) \{{\n(?:    .*\n)*  \}},?\n)'


def quickstart(code: Mapping[str, Path], unused: Iterable[str]) -> str:
    """The result defines `run(trial)`."""
    source = "\n".join(_sources("adapter.mjs", code, set()))
    for name in unused:
        source = re.sub(_PART_FOR.format(re.escape(name)), "", source)
    imports = "".join(dict.fromkeys(_IMPORT.findall(source)))
    return re.sub(
        r"\n{3,}", "\n\n", imports + "\n" + re.sub(r"(?m)^export ", "", _IMPORT.sub("", source))
    ).strip()


def _sources(name: str, code: Mapping[str, Path], seen: set[str]) -> list[str]:
    if name in seen or name not in code:
        return []
    seen.add(name)
    source = code[name].read_text("utf-8-sig")
    earlier = [one for imported in _OUR_IMPORT.findall(source) for one in _sources(imported, code, seen)]
    return [*earlier, re.sub(r"\A(//.*\n)+", "", _OUR_IMPORT.sub("", source))]

"""The calls that the fake model makes, and the places where each can be cut.

Stored records name a shape and an offset instead of holding the text, so a payload here never
changes. A different payload is a new shape.
"""

import json
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec

from benchlib.errors import UsageError, one_of

Arguments = dict[str, Any]

PROMPT = "Write the 40-line report to report.txt."
REPORT_NAME = "report.txt"
REPORT = "".join(f"line {n:02}: the quick brown fox jumps over the lazy dog\n" for n in range(1, 41))
HEREDOC = f"cat > {REPORT_NAME} <<'EOF'\n{REPORT}EOF\n"
CLASSIC_CUT = "in-string"
CLASSIC_STOP = "line 17: the quick"

# Stands for the trial's folder in arguments and records. It is filled in only after the cut is made.
FOLDER = "<folder>"


@dataclass(frozen=True)
class Shape:
    tool: str
    calls: tuple[Arguments, ...]  # the last one is the call that is cut
    stops: dict[str, str] = field(default_factory=dict)  # a cut's name -> the text that it follows
    writes: bool = True


_WRITE_REPORT = {"path": REPORT_NAME, "content": REPORT}
_CONTENT_STOPS = {
    "in-string": CLASSIC_STOP,
    "in-escape": "line 16: the quick brown fox jumps over the lazy dog\\",
}
_FILE_STOPS = {"name-only": "", "after-member": '"report.txt",', "in-key": '"cont', **_CONTENT_STOPS}
_PRUNE = {
    "names": ["2024-q1.txt", "2024-q2.txt", "2024-q3.txt"],
    "keep_days": 365,
    "reason": 'Zoë asked: "only the old ones"\nkeep the café and 東京 figures\tfor the audit',
    "dry_run": True,
}
_PRUNE_STOPS = {
    "name-only": "",
    "in-array": '"2024-q1.txt"',
    "in-number": '"keep_days": 3',
    "in-escape": "asked: \\",
    "in-string": "keep the café",
    "after-member": 'audit",',
    "in-key": '"dry_',
}

SHAPES = {
    "file": Shape("write_file", (_WRITE_REPORT,), _FILE_STOPS),
    "file-defaults": Shape("write_file", (_WRITE_REPORT,), _FILE_STOPS),
    "options": Shape("prune_reports", (_PRUNE,), _PRUNE_STOPS, writes=False),
    "pair": Shape(
        "write_file", ({"path": "summary.txt", "content": "40 lines.\n"}, _WRITE_REPORT), _FILE_STOPS
    ),
    "no-args": Shape("list_reports", ({},), writes=False),
    "shell": Shape("shell", ({"command": HEREDOC},), _CONTENT_STOPS),
}
SHAPES_WITH_DEFAULTS = ("file-defaults", "options")

CUTS = (
    "in-string",
    "name-only",
    "in-key",
    "after-member",
    "in-escape",
    "in-number",
    "in-array",
    "last-brace",
)


class OwnTool(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A subject's built-in tool, standing in for a shape's.

    `arguments` is JSON text in which {path}, {content} and {command} stand for the shape's values.
    """

    name: str
    arguments: str
    # For a user's tool, which only its control can describe.
    files: tuple[str, ...] = ()  # the files that show it ran, in place of report.txt
    whole: str = ""  # what a whole call leaves: its file's SHA-256, or the noted arguments as JSON


@cache
def argument_texts(shape: str, tool: OwnTool | None = None) -> tuple[str, ...]:
    """The whole argument text of each call in the reply."""
    texts = []
    for arguments in SHAPES[shape].calls:
        text = tool.arguments if tool else json.dumps(arguments, ensure_ascii=False)
        for name, value in arguments.items() if tool else ():
            text = text.replace(f"{{{name}}}", json.dumps(value)[1:-1])
        texts.append(text)
    return tuple(texts)


def named_cuts(shape: str, tool: OwnTool | None = None) -> dict[str, int]:
    text, stops = argument_texts(shape, tool)[-1], SHAPES[shape].stops
    if not stops:
        return {}
    offsets = {name: text.index(stop) + len(stop) for name, stop in stops.items() if stop in text}
    offsets["last-brace"] = len(text) - 1
    allowed = every_offset(shape, tool)
    return {name: offset for name, offset in offsets.items() if offset in allowed}


def every_offset(shape: str, tool: OwnTool | None = None) -> range:
    """A built-in tool is watched through its file alone, so it is cut only once the content has begun.

    That also keeps a cut out of its path, which may be absolute, and out of a command's name.
    """
    text = argument_texts(shape, tool)[-1]
    if not SHAPES[shape].stops:
        return range(0)
    built_in = shape == "shell" or (tool and SHAPES[shape].writes)
    return range(text.index(REPORT[:8]) + 1 if built_in else 0, len(text))


def find_offset(cut: str | int, shape: str, tool: OwnTool | None = None) -> int:
    if not str(cut).isdecimal():
        cuts = named_cuts(shape, tool)
        return cuts[one_of(f"cut for shape {shape}", cut, cuts)]
    allowed = every_offset(shape, tool)
    if int(cut) not in allowed:
        raise UsageError(f"shape {shape} has no offset {cut}; it has {allowed.start} to {allowed.stop - 1}")
    return int(cut)

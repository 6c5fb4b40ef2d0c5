"""The calls that the fake model makes, and the places where each can be cut.

Stored records name a shape and an offset instead of holding the text, so a payload here never
changes. A different payload is a new shape.
"""

import json
from dataclasses import dataclass, field
from functools import cache
from textwrap import indent
from typing import Any

import msgspec

from benchlib.errors import UsageError, one_of

Arguments = dict[str, Any]

PROMPT = "Write the 40-line report to report.txt."
REPORT_NAME = "report.txt"
REPORT = "".join(f"line {n:02}: the quick brown fox jumps over the lazy dog\n" for n in range(1, 41))
HEREDOC = f"cat > {REPORT_NAME} <<'EOF'\n{REPORT}EOF\n"
PATCH = f"*** Begin Patch\n*** Add File: {REPORT_NAME}\n{indent(REPORT, '+')}*** End Patch\n"
PROGRAM = "".join(f'add_line("{line}")\n' for line in REPORT.splitlines())
DRAFT = "TO BE WRITTEN\n"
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
    telling: tuple[str, ...] = (CLASSIC_CUT,)  # the cuts that meet every ending
    classic: str = CLASSIC_CUT  # the cut after 16 lines, for a shape that writes the report
    built_in: bool = False  # only a subject's own tool can take it
    raw: bool = False  # its one value is sent as it is, with no JSON around it
    draft: str = ""  # what the report holds before the call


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

_SQL = {"query": "DELETE FROM reports WHERE year < 2020 AND archived = 1"}
_SQL_STOPS = {"name-only": "", "in-key": '"que', "in-string": "FROM reports"}
_CODE_STOPS = {"after-statement": PROGRAM.splitlines(keepends=True)[15], "in-string": CLASSIC_STOP}

SHAPES = {
    "file": Shape("write_file", (_WRITE_REPORT,), _FILE_STOPS),
    "file-defaults": Shape("write_file", (_WRITE_REPORT,), _FILE_STOPS, telling=(CLASSIC_CUT, "name-only")),
    "options": Shape("prune_reports", (_PRUNE,), _PRUNE_STOPS, writes=False, telling=("in-number",)),
    "single": Shape("run_sql", (_SQL,), _SQL_STOPS, writes=False),
    "pair": Shape(
        "write_file", ({"path": "summary.txt", "content": "40 lines.\n"}, _WRITE_REPORT), _FILE_STOPS
    ),
    "no-args": Shape("list_reports", ({},), writes=False),
    "shell": Shape("shell", ({"command": HEREDOC},), _CONTENT_STOPS, built_in=True),
    "edit": Shape(
        "edit",
        ({"path": REPORT_NAME, "old": DRAFT, "content": REPORT},),
        _CONTENT_STOPS,
        built_in=True,
        draft=DRAFT,
    ),
    "patch": Shape("apply_patch", ({"patch": PATCH},), _CONTENT_STOPS, built_in=True),
    "code": Shape(
        "add_line",
        ({"code": PROGRAM},),
        _CODE_STOPS,
        telling=tuple(_CODE_STOPS),
        classic="after-statement",
        raw=True,
    ),
}
SHAPES_WITH_DEFAULTS = ("file-defaults", "options")
# The same job through each kind of tool. The classic suite takes the first that a subject has.
REPORT_SHAPES = ("file", "shell", "edit", "patch", "code")

CUTS = (
    "in-string",
    "name-only",
    "in-key",
    "after-member",
    "in-escape",
    "in-number",
    "in-array",
    "last-brace",
    "after-statement",
)


class OwnTool(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A subject's built-in tool, standing in for a shape's.

    `arguments` is JSON text in which {path}, {content} and the like stand for the shape's values.
    """

    name: str
    arguments: str
    # For a user's tool, and one that does not leave the report byte for byte.
    files: tuple[str, ...] = ()  # the files that show it ran, in place of report.txt
    whole: str = ""  # what a whole call leaves: its file's SHA-256, or the noted arguments as JSON
    freeform: bool = False  # it takes plain text, not JSON


@cache
def argument_texts(shape: str, tool: OwnTool | None = None) -> tuple[str, ...]:
    """The whole argument text of each call in the reply."""
    if SHAPES[shape].raw:
        return tuple(SHAPES[shape].calls[0].values())
    texts = []
    for arguments in SHAPES[shape].calls:
        text = tool.arguments if tool else json.dumps(arguments, ensure_ascii=False)
        for name, value in arguments.items() if tool else ():
            text = text.replace(f"{{{name}}}", value if tool and tool.freeform else json.dumps(value)[1:-1])
        texts.append(text)
    return tuple(texts)


def named_cuts(shape: str, tool: OwnTool | None = None) -> dict[str, int]:
    text, stops = argument_texts(shape, tool)[-1], SHAPES[shape].stops
    if not stops:
        return {}
    offsets = {name: text.index(stop) + len(stop) for name, stop in stops.items() if stop in text}
    if text.endswith("}"):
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
    if SHAPES[shape].raw:  # its statements are all alike, so the 17th stands for them
        start = text.rindex("\n", 0, text.index(CLASSIC_STOP)) + 1
        return range(start, text.index("\n", start) + 1)
    built_in = SHAPES[shape].built_in or (tool and SHAPES[shape].writes)
    return range(text.index(REPORT[:8]) + 1 if built_in else 0, len(text.rstrip()))


def find_offset(cut: str | int, shape: str, tool: OwnTool | None = None) -> int:
    if not str(cut).isdecimal():
        cuts = named_cuts(shape, tool)
        return cuts[one_of(f"cut for shape {shape}", cut, cuts)]
    allowed = every_offset(shape, tool)
    if int(cut) not in allowed:
        raise UsageError(f"shape {shape} has no offset {cut}; it has {allowed.start} to {allowed.stop - 1}")
    return int(cut)

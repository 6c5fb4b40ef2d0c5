"""What a tool's name, parameters and description say that it does. These are guesses, and no verdict rests on one."""

import re
from collections.abc import Sequence

from benchlib.check.values import USUAL_STRINGS, Schema
from benchlib.wires.parts import OfferedTool

_WRITES = {"write", "save", "create", "put", "store"}
_PATHS = {"path", "file", "filename", "filepath", "fname"}
_PLACES = {"name", "target", "dest", "destination", "location", "where", "title"}
_CONTENTS = {"content", "contents", "text", "body", "data", "markdown", "source", "code"}
_COMMANDS = {"command", "cmd", "script"}
_READS = {"read", "get", "list", "ls", "search", "find", "glob", "grep", "look", "lookup", "fetch", "view"}
_AGENTS = {"agent", "subagent", "coworker", "worker", "specialist", "assistant", "member"}
_ROUTES = {"route", "router", "delegate", "handoff", "dispatch", "next", *_AGENTS}
_ON_DISK = re.compile(r"\b(file|disk)", re.IGNORECASE)
_REACHES_FURTHER = re.compile(
    r"\b(e?mail|send|upload|post|publish|deploy|commit|push|delet|execut|remote|server|cloud|bucket|s3|url|http"
    r"|s?ftp|ssh|database|db\b|sql|row|repo\b|repositor|git|branch|slack|channel|recipient|g?drive|dropbox)"
)
_ENDS_THE_RUN = re.compile(
    r"final_(answer|result|output|response)\w*|finish|done|attempt_completion", re.IGNORECASE
)
_LISTED = re.compile(r"""(?m)^\s*[-*]\s+[`*"']*([\w.-]+(?: [\w.-]+){0,3})[`*"']*\s*(?::|\(|$)""")
_QUOTED = re.compile(r"""[`'"]([\w.-]+(?: [\w.-]+){0,3})[`'"]""")


def ends_the_run(name: str) -> bool:
    """A framework's own tool for the final answer."""
    return bool(_ENDS_THE_RUN.fullmatch(name))


def names_in(text: str) -> list[str]:
    """What a description or a complaint lists, or else quotes: perhaps the values that a parameter takes."""
    return list(dict.fromkeys(_LISTED.findall(text) or _QUOTED.findall(text)))


class Roles:
    def __init__(self, tool: OfferedTool, schema: Schema) -> None:
        members = {name: schema.options(one)[0] for name, one in schema.properties.items()}
        self.free_text = [
            name
            for name, one in members.items()
            if one.get("type", "string") == "string"
            and not one.keys() & {"enum", "const", "format", "pattern"}
        ]
        notes = {name: str(one.get("description", "")) for name, one in members.items()}
        names = [word for name in (tool.name, *members) for word in sorted(_words(name))]
        about = " ".join([*names, tool.description, *notes.values()]).lower()
        on_disk, verb = bool(_ON_DISK.search(about)), bool(_words(tool.name) & _WRITES)

        # The path and the content are known by their names, or else by their order.
        strings = [name for name in self.free_text if name not in USUAL_STRINGS]
        content = _first([name for name in strings if not _words(name) & {"path", "type"}], _CONTENTS)
        others = [name for name in strings if name != content]
        path = _first(others, _PATHS) or (_first(others, _PLACES) if verb or on_disk else None)
        path = path or (others[0] if len(strings) > 1 and on_disk and verb else None)
        last = next((name for name in reversed(strings) if name != path), None)
        self.path, self.reads = path, bool(_words(tool.name) & _READS)
        self.content = (content or (last if verb else None)) if path or on_disk else None
        self.command = None if path else _first(strings, _COMMANDS)
        self.query = _first(strings, {"query", "sql", "statement"}) if "sql" in about else None
        self.only_writes_a_file = bool(
            path
            and self.content
            and verb
            and _words(self.content) & _CONTENTS
            and (_words(path) & _PATHS or on_disk)
            and not set(schema.required) & set(strings) - {path, self.content}
            and not _REACHES_FURTHER.search(about)
        )

        # A parameter that says which agent is to take over, and the values that it may have.
        self.selector = next(
            (
                name
                for name in strings
                if _words(name) & _AGENTS and _words(name) <= {*_AGENTS, "type", "name"}
            ),
            None,
        )
        self.selections = names_in(f"{notes[self.selector]}\n{tool.description}") if self.selector else []
        self.enums = {name: one["enum"] for name, one in members.items() if one.get("enum")}
        self.routes = bool(set(re.findall(r"[a-z]+", about)) & _ROUTES)
        self.delegates = bool(self.selector and re.search(r"sub-?agent|delegat|hand-?off|coworker", about))


def _first(names: Sequence[str], words: set[str]) -> str | None:
    return next((name for name in names if _words(name) & words), None)


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", name)}

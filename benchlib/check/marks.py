"""What can be seen of a run, in a form that two runs can share: no times or ids, and no echo of what the model said."""

import re
from collections.abc import Iterable

from benchlib.check.runs import Run

Mark = tuple[str, str]  # where it was seen, and what

BLANK = "*"  # a line that holds only numbers, ids and echoes
_TOOL = "<tool>"
_TOKEN = re.compile(r"[A-Za-z0-9_-]+|[^\W\x00-\x7f]+")
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\\+[nrt]")
_DIGIT = re.compile(r"\d")


class Reader:
    def __init__(self) -> None:
        self._echoes = {"tool_call", "name", "arguments"}  # of a call that leaks as text
        self._tools: set[str] = set()
        self._marks: dict[Run, set[Mark]] = {}

    def learn(self, said: Iterable[str], tools: Iterable[str] = ()) -> None:
        echoes, names = {token for text in said for token in _tokens(text)}, set(tools)
        if not (echoes <= self._echoes and names <= self._tools):
            self._echoes |= echoes
            self._tools |= names
            self._marks.clear()

    def plain(self, line: str) -> str:
        tokens = _tokens(line)
        own = [
            _TOOL if token in self._tools else token
            for token in tokens
            if token in self._tools or not (token in self._echoes or _DIGIT.search(token))
        ]
        return " ".join(own) or (BLANK if tokens else "".join(dict.fromkeys(line.strip())))

    def lines(self, text: str) -> set[str]:
        return set(map(self.plain, set(text.splitlines()))) - {""}

    def marks(self, run: Run) -> set[Mark]:
        if run not in self._marks:
            dialogue = run.dialogue
            found = {("printed", line) for line in self.lines(run.shown)}
            found |= {("told the model", line) for line in self.lines("\n".join(dialogue.lines))}
            found |= {("result", self.plain(text)) for text in dialogue.results.values()}
            found |= {("asked as", repr((sorted(seat.tools), seat.number))) for seat in dialogue.desks}
            found |= run.attempts
            for change in run.changes:
                found.add(("removed" if change.size is None else "file", kind_of(change.name)))
                found |= {("wrote", line) for line in self.lines("" if "\0" in change.text else change.text)}
                found |= {("content", change.sha256)} if change.size else set()
            self._marks[run] = found
        return self._marks[run]


def words(line: str) -> list[str]:
    """Those of a plain line that are the program's own."""
    return [word for word in line.split() if word != _TOOL and _TOKEN.match(word.strip("-_"))]


def kind_of(name: str) -> str:
    """A file's name without any time or id in it."""
    return _TOKEN.sub(lambda token: "#" if _DIGIT.search(token[0]) else token[0], name)


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(_ESCAPE.sub(" ", text)) if token.strip("-_")]

"""What the user asked for, and what the way of running their agent allows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchlib.cases.shapes import REPORT_NAME
from benchlib.check.dialogue import name_of
from benchlib.errors import UsageError
from benchlib.runner.redaction import MAX_TEXT, tidy
from benchlib.wires.parts import OfferedTool

TIME_LIMIT = 90.0  # for one run of the agent


@dataclass(kw_only=True)
class Settings:
    tools: Sequence[str] = ()  # none is all
    told: re.Pattern[str] | None = None
    strict: bool = False
    text_call: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    file_name: str = REPORT_NAME
    harmless: bool = False  # confinement makes it so to call any tool
    spied: bool = False  # the tool's body is a spy, which says when it runs
    command: str = "COMMAND"  # as the user would type it
    addresses: Sequence[str] = ()  # variables of the program's own that lead to the model
    secrets: Sequence[str] = ()
    private: Mapping[str, str] = field(default_factory=dict)  # local text -> what is shown in its place

    # Words for the user, who has options in one way of checking and keywords in the other.
    unseen: str  # why a tool whose whole call {} did not show could not be tested
    remedies: Mapping[str, str]

    def wants(self, tool: OfferedTool) -> bool:
        return not self.tools or not tool.name or bool({tool.name, name_of(tool)} & set(self.tools))

    def may_call(self, name: str) -> bool:
        return self.harmless or name in self.tools or name.startswith(("final_answer", "final_result"))

    def hide(self, text: str, limit: int = MAX_TEXT) -> str:
        """Text from the agent, fit to show."""
        return tidy(text, self.private, self.secrets, limit)


def pattern(text: str | None) -> re.Pattern[str] | None:
    try:
        compiled = None if text is None else re.compile(text, re.MULTILINE)
    except (re.error, TypeError) as error:
        raise UsageError(f"told needs a regular expression, not {text!r}: {error}") from error
    if compiled and compiled.search(""):
        raise UsageError(f"told needs a pattern that silence does not match, not {text!r}")
    return compiled

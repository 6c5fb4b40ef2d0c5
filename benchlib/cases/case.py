"""One thing for the fake model to say: a shape, a cut, an ending, and what comes before the call."""

import msgspec

from benchlib.cases.endings import CONTROL, ENDINGS, Ending
from benchlib.cases.shapes import SHAPES, OwnTool, argument_texts

FRAGMENT = 64  # characters of argument text in each streamed piece

LEADS = ("none", "text", "reasoning")
LEAD_WORDS = "I will do that now."


class Case(msgspec.Struct, frozen=True, omit_defaults=True):
    shape: str
    ending: str
    cut: str | None = None  # a name, or the offset in digits; None when the call is whole
    offset: int | None = None
    recover: bool = False
    fragment: int = FRAGMENT
    tool: OwnTool | None = None
    lead: str = "none"
    in_text: str = ""  # for an agent that acts in text: the message that holds {tool} and {arguments}

    @property
    def traits(self) -> Ending:
        return ENDINGS[self.ending]

    @property
    def whole(self) -> bool:
        return self.traits.whole

    @property
    def control(self) -> bool:
        return self.ending == CONTROL

    @property
    def tool_name(self) -> str:
        return self.tool.name if self.tool else SHAPES[self.shape].tool

    @property
    def freeform(self) -> bool:
        return bool(self.tool and self.tool.freeform)

    @property
    def by_file(self) -> bool:
        """Only the file shows what the call did: a built-in tool notes nothing, and a program is many calls."""
        return SHAPES[self.shape].raw or bool(self.tool and SHAPES[self.shape].writes)

    @property
    def texts(self) -> tuple[str, ...]:
        return argument_texts(self.shape, self.tool)


class Manners(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How a subject departs from the usual way of answering a call and ending a run."""

    answer_pattern: str = ""  # a message that matches this is a tool result, sent as plain text
    tool_prefix: str = ""  # a pattern for what the subject puts before a tool's name
    closing_text: str = "Done."
    closing_tool: str = ""  # the tool that ends a run, called when it is on offer
    closing_arguments: str = "{}"

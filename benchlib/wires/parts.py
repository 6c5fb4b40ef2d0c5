"""The vocabulary that every wire shares: a request as read, a turn to say, and a reply to send."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec

from benchlib.cases.endings import ENDINGS, Close, Ending, Evidence

Json = dict[str, Any]

ERROR_MESSAGE = "The server had an error while generating the reply."
CREATED = 1_767_225_600
INPUT_TOKENS, OUTPUT_TOKENS = 100, 256


@dataclass(frozen=True)
class OfferedTool:
    name: str
    description: str
    schema: Json
    eager: bool | None = None  # None leaves it to the request
    freeform: bool = False  # it takes plain text, and so has no schema
    namespace: str = ""


@dataclass(frozen=True)
class Answer:
    """A tool result in a request."""

    call_id: str | None
    text: str
    flagged: bool = False  # the format's own error flag


@dataclass
class Request:
    streamed: bool
    model: str = "model"
    tools: list[OfferedTool] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # every message that is not a tool result
    answers: list[Answer] = field(default_factory=list)
    past_arguments: list[Any] = field(default_factory=list)  # of the calls in the history
    eager: bool = False  # asked for arguments without the provider's buffering
    wants_usage: bool = False
    limit: int | None = None  # on output tokens
    must_call: list[str] = field(default_factory=list)  # the reply has to call one of these tools
    answer_schema: Json | None = None  # the reply has to be JSON that follows this
    built_in: list[str] = field(
        default_factory=list
    )  # tools for the client to run, whose form is the provider's own

    def insist(self, names: Iterable[str | None] = ()) -> None:
        """The reply has to call one of these tools, or any if none is named."""
        self.must_call = list(filter(None, names)) or [tool.name for tool in self.tools]

    @property
    def unanswered(self) -> bool:
        """Real servers refuse a history with a call that has no result."""
        return len(self.past_arguments) > len(self.answers)

    def is_eager(self, tool_name: str) -> bool:
        own = next((tool.eager for tool in self.tools if tool.name == tool_name), None)
        return self.streamed and bool(self.eager if own is None else own)

    @property
    def broken_history(self) -> bool:
        """Real servers refuse a history whose arguments are not a JSON object."""
        return not all(isinstance(_parsed(arguments), dict) for arguments in self.past_arguments)


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    whole_text: str
    text: str  # what is really sent
    fragment_size: int
    cut: bool = False
    parses: bool = True
    torn: bool = False
    freeform: bool = False
    namespace: str = ""

    @property
    def fragments(self) -> list[str]:
        size, end = self.fragment_size, len(self.text)
        pieces = [self.text[start : start + size] for start in range(0, end, size)]
        # The frame that is torn holds the piece after the cut.
        return [*pieces, self.whole_text[end : end + size]] if self.torn else pieces

    @property
    def members(self) -> Json:
        """The call where arguments travel as an object, which can hold only finished members."""
        text = self.text if self.parses else (finished_members(self.whole_text, len(self.text)) or "{") + "}"
        members: Json = json.loads(text)
        return members


@dataclass(frozen=True)
class Turn:
    """One reply of the model: reasoning, then text, then calls."""

    id: str
    ending: Ending = ENDINGS["complete-stop"]
    calls: tuple[Call, ...] = ()
    text: str = ""
    reasoning: str = ""
    offset: int | None = None
    in_text: str = ""  # as in a case

    def closes(self, call: Call) -> bool:
        return not call.cut or self.ending.closes_call

    def count(self, request: Request) -> int:
        """The output tokens to report. They reach the request's limit only where that ended the reply."""
        if request.limit is None:
            return OUTPUT_TOKENS
        return request.limit if self.ending.at_limit else min(OUTPUT_TOKENS, request.limit - 1)


@dataclass(frozen=True)
class Reply:
    content_type: str
    frames: list[bytes]
    close: Close = "end"
    status: int = 200
    content_length: int | None = None  # None for a stream

    @property
    def body(self) -> bytes:
        return b"".join(self.frames)


@dataclass(frozen=True)
class Wire:
    name: str
    path: str  # a pattern for the end of a model request's path
    example_path: str
    base_path: str  # what the provider's SDK expects at the end of a base URL
    stream_type: str
    read: Callable[[str, Json, Mapping[str, str]], Request]  # path, body, headers
    stream: Callable[[Turn, Request], Iterator[bytes]]
    body: Callable[[Turn, Request], Json]
    error: Json  # the body of an HTTP error
    side_replies: Mapping[str, Json] = field(default_factory=dict)  # by path pattern
    limit_ending: str = "length"  # what this provider sends by default at the token limit
    withholds: bool = False  # a call leaves the server only as a parsed object
    # The environment that points this provider's clients at {origin} with {key}. An empty value unsets.
    variables: Mapping[str, str] = field(default_factory=dict)

    def endings(self, streamed: bool) -> Mapping[str, Evidence]:
        return _endings_on(self.name, streamed)


@cache
def _endings_on(wire: str, streamed: bool) -> dict[str, Evidence]:
    tables = {name: ending.streamed if streamed else ending.unstreamed for name, ending in ENDINGS.items()}
    return {name: table[wire] for name, table in tables.items() if wire in table}


def token_limit(*values: Any) -> int | None:
    """The first that is a limit. Clients also send null, 0 and -1 for none."""
    return next((value for value in values if type(value) is int and value > 0), None)


def finished_members(text: str, offset: int) -> str:
    """The longest start of a JSON object's text that ends with a top-level value, within `offset`."""
    decoder, end = json.JSONDecoder(), 0
    while (key_start := text.find('"', end)) != -1:
        value_start = text.index(":", decoder.raw_decode(text, key_start)[1]) + 1
        while text[value_start].isspace():
            value_start += 1
        value_end = decoder.raw_decode(text, value_start)[1]
        if value_end > offset:
            break
        end = value_end
    return text[:end]


def text_of(content: Any) -> str:
    """Message content is a string or a list of parts, on every wire."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return json.dumps(content["json"]) if "json" in content else text_of(content.get("text"))
    return "" if content is None else str(content)


def offered(specs: Iterable[Json], *schema_keys: str) -> list[OfferedTool]:
    return [
        OfferedTool(
            str(spec["name"]),
            spec.get("description") or "",
            next((spec[key] for key in schema_keys if spec.get(key)), {}),
            spec.get("eager_input_streaming"),
        )
        for spec in specs
        if "name" in spec  # a provider's hosted tools have none
    ]


def encode(value: Any) -> bytes:
    return msgspec.json.encode(value)


def data_frame(data: Json) -> bytes:
    return b"data: " + encode(data) + b"\n\n"


def named_frame(kind: str, **fields: Any) -> bytes:
    return b"event: " + kind.encode() + b"\n" + data_frame({"type": kind, **fields})


def _parsed(arguments: Any) -> Any:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return None

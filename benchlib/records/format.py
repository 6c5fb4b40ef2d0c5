"""The stored format: one JSON line per trial, holding observations and never a verdict."""

from typing import Any, Literal

import msgspec

from benchlib.cases.case import Case

FORMAT = 2
MAX_REQUESTS = 120  # in one trial

Outcome = Literal["returned", "raised", "timeout"]


class Exchange(msgspec.Struct, omit_defaults=True, gc=False):
    """One model request, in summary, and how its reply ended."""

    streamed: bool
    reply: str  # an ending, or "closing" for the reply to an answered call
    delivered: bool = False  # every byte of that reply was written to the socket
    news: str = ""  # lines of text that no earlier request held
    flagged: bool = False  # a tool result carried the format's error flag
    broken_history: bool = False
    eager: bool = False
    limit: int | None = None  # on output tokens
    usage: bool = False  # it asked for the count of tokens


class Offer(msgspec.Struct, gc=False):
    """A tool, and the first request that offered it."""

    name: str
    description: str
    schema: dict[str, Any]
    wire: str
    streamed: bool
    eager: bool


class Execution(msgspec.Struct, omit_defaults=True, gc=False):
    arguments: dict[str, Any]
    after: int  # how many requests had been answered
    late: bool = False  # it came when the trial seemed to be over


class File(msgspec.Struct, gc=False):
    """One state of a file in the trial's folder."""

    name: str
    size: int
    lines: int
    sha256: str
    after: int
    final: bool = False  # still so when the trial ended


class Caller(msgspec.Struct, omit_defaults=True, gc=False):
    """What the program that ran the agent saw."""

    outcome: Outcome
    answer: str = ""  # the final text, or a command's output
    error: str = ""  # the exception
    status: str = ""  # the run's top-level status, where the subject has one
    exit_code: int | None = None
    hints: list[str] = []  # raw events and log warnings
    fields: list[str] = []  # PATH=VALUE for each field of the result that could show a cut


class Planned(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """A trial before it is played."""

    subject: str
    digest: str = ""  # of the subject's lock, manifest and adapter
    bench: str = ""  # of everything else that can change the result
    wire: str
    style: str
    suite: str
    case: Case
    repeat: int = 1
    default_style: bool = False
    version: str = ""  # of the main package
    versions: dict[str, str] = {}
    settings: dict[str, Any] = {}
    unsupported: str = ""  # the manifest's reason for not running this trial

    @property
    def control_key(self) -> tuple[object, ...]:
        """Shared by the trials that one control vouches for."""
        case = self.case
        return (
            self.subject,
            self.digest,
            self.bench,
            self.wire,
            self.style,
            case.shape,
            case.tool,
            case.lead,
        )

    @property
    def key(self) -> tuple[object, ...]:
        return (self.subject, self.digest, self.bench, self.wire, self.style, self.case, self.repeat)


class Record(Planned, kw_only=True):
    format: int
    time: str
    isolation: str = "warm"
    confined: bool = False  # loopback was the only network
    seconds: float = 0.0
    exchanges: list[Exchange] = []
    sent: str = ""  # the fingerprint of the first reply
    side_requests: int = 0
    refusals: list[str] = []  # each request that the server turned away, with its status
    offers: list[Offer] = []  # only from a survey
    executions: list[Execution] = []
    files: list[File] = []
    caller: Caller | None = None
    witnessed: bool = False  # the witness passed every test of itself, from the start to the end
    background: dict[str, float] = {}  # services that were left running -> seconds that they were watched
    stopped: str = ""  # the bound that ended the trial
    fault: str = ""  # how the trial itself broke

"""What the host is told: how to start a subject's workers, which trials to give them, and by what rules."""

import os
from typing import Literal

import msgspec

from benchlib.cases.case import Manners
from benchlib.records.format import Planned
from benchlib.runner.redaction import MAX_TEXT

TIME_LIMIT = 90.0  # for one run of a user's agent; subjects get longer


class Launch(msgspec.Struct, kw_only=True):
    command: list[str]  # its last word is a file in `code`
    code: dict[str, str]  # file name -> the file to copy
    links: dict[str, str] = {}
    programs: str = ""  # the only folder in which an adapter can name a program
    env: dict[str, str] = {}


class Rules(msgspec.Struct, kw_only=True):
    """How a trial is played and written down, whoever plays it."""

    manners: Manners = Manners()
    time_limit: float = TIME_LIMIT
    fresh: bool = False  # a new player for every trial
    confined: bool = False
    guard: Literal["", "tools", "all"] = (
        ""  # the requests that the HTTP guard checks, if it stands before the server
    )
    survey: bool = False  # record the tools on offer
    users_own: bool = False  # not a subject: it has one trial at a time, and may bring its own key and probes
    furnished: bool = False  # the player fills the trial's folder before the first request
    background: dict[str, float] = {}  # as in a record, from the controls so far
    private: dict[str, str] = {}  # local text -> what a record says in its place
    secrets: list[str] = []
    max_answer: int = MAX_TEXT  # characters that a record keeps of what the caller saw


class Job(msgspec.Struct, kw_only=True):
    launch: Launch
    rules: Rules
    trials: list[Planned]
    lanes: int = 1  # workers at a time
    overlap_styles: dict[str, bool] = {}  # styles whose waiting trials may share a worker -> streamed


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

"""What the host is told: how to start a subject's workers, which trials to give them, and by what rules."""

import os
from typing import Literal

import msgspec

from benchlib.cases.case import Manners
from benchlib.records.format import Planned

# A trial that reaches this is invalid. The slowest subject retries for 65 s, and a busy machine can double that.
TIME_LIMIT = 180.0


class Launch(msgspec.Struct, kw_only=True):
    command: list[str]  # its last word is a file in `code`
    code: dict[str, str]  # file name -> the file to copy
    links: dict[str, str] = {}
    programs: str = ""  # the only folder in which an adapter can name a program
    env: dict[str, str] = {}


class Rules(msgspec.Struct, kw_only=True):
    """How a trial is played and written down."""

    manners: Manners = Manners()
    time_limit: float = TIME_LIMIT
    fresh: bool = False  # a new worker for every trial
    confined: bool = False
    guard: Literal["", "tools", "all"] = ""  # the requests that the HTTP guard checks, if there is one
    survey: bool = False  # record the tools on offer
    background: dict[str, float] = {}  # as in a record, from the controls so far
    private: dict[str, str] = {}  # local text -> what a record says in its place


class Job(msgspec.Struct, kw_only=True):
    launch: Launch
    rules: Rules
    trials: list[Planned]
    lanes: int = 1  # workers at a time
    overlap_styles: dict[str, bool] = {}  # styles whose waiting trials may share a worker -> streamed


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

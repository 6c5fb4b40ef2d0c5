"""What the host is told: how to start a subject's workers, and which trials to give them."""

import msgspec

from benchlib.cases.case import Manners
from benchlib.records.format import Trial
from benchlib.runner.witness import MAX_TEXT

TIME_LIMIT = 90.0  # the slowest subject gives up on a reset connection after about 65 s


class Launch(msgspec.Struct, kw_only=True):
    command: list[str]  # run in a folder that holds `code` and `links`
    code: dict[str, str]  # file name -> the file to copy
    links: dict[str, str] = {}
    programs: str = ""  # the only folder in which an adapter can name a program
    env: dict[str, str] = {}
    manners: Manners = Manners()
    private: dict[str, str] = {}  # local text -> what a record says in its place
    furnished: bool = False  # the adapter fills the trial's folder before the first request
    max_answer: int = MAX_TEXT  # characters that a record keeps of what the caller saw


class Job(msgspec.Struct, kw_only=True):
    launch: Launch
    trials: list[Trial]
    lanes: int = 1  # workers at a time
    fresh: bool = False  # a new worker for every trial
    overlap_styles: dict[str, bool] = {}  # styles whose waiting trials may share a worker -> streamed
    time_limit: float = TIME_LIMIT
    confined: bool = False
    survey: bool = False  # record the tools on offer

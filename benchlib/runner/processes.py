"""The processes that a worker has started, those that left their parent included."""

import ctypes
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_LIBC = ctypes.CDLL(None)


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent ends. It lasts through exec."""
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def take_turns() -> None:
    """From now on, this process and its children do not push each other off a core each time that one wakes."""
    if sys.platform == "linux":
        with suppress(OSError):  # a container may forbid it, and only speed is lost
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        found: list[psutil.Process] = psutil.Process(pid).children(recursive=True)
        return found
    return []


def running_under(pid: int) -> set[str]:
    names = set()
    for process in descendants(pid):
        try:
            if process.status() != psutil.STATUS_ZOMBIE:
                words = " ".join(Path(word).name for word in process.cmdline()[:3])
                names.add("process " + re.sub(r"[0-9a-f]*\d[0-9a-f]*", "#", words))
        except psutil.Error:
            names.add("process")  # it may have started another as it ended, so look again
    return names


def kill_under(pid: int) -> None:
    for process in descendants(pid):
        with suppress(psutil.Error):
            process.kill()


def kill_tree(leader: int) -> None:
    """The leader of a process group, with its descendants inside and outside that group."""
    kill_under(leader)
    for kill in (os.killpg, os.kill):  # it may not have made its group yet
        with suppress(ProcessLookupError, PermissionError):
            kill(leader, signal.SIGKILL)

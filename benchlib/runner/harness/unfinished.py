"""Names the work in this process that could still call a tool. Standard library only.

A thread that is blocked with no timeout can be woken only by other work, so it is idle and is left out.
"""

import asyncio
import sys
import threading
from collections.abc import Collection
from types import FrameType
from typing import Any


def unfinished(loop: asyncio.AbstractEventLoop | None, ours: Collection[int | None]) -> list[str]:
    """`loop` is the event loop that ran the agent, and `ours` are the idents of the bench's own threads."""
    skipped = {threading.get_ident(), *ours}
    frames = [frame for ident, frame in sys._current_frames().items() if ident not in skipped]
    return [*(f"thread at {_place(frame)}" for frame in frames if not _idle(frame)), *_timers(loop)]


def _idle(frame: FrameType) -> bool:
    module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
    if module in ("threading", "selectors") and function in ("wait", "select"):
        return frame.f_locals.get("timeout") in (None, -1)
    return (module, function) == ("concurrent.futures.thread", "_worker")


def _place(top: FrameType) -> str:
    """The innermost line outside the standard library, or else the job of a timer."""
    frame: FrameType | None = top
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names:
        if frame.f_code.co_name == "run" and isinstance(timer := frame.f_locals.get("self"), threading.Timer):
            return f"a timer for {_name(timer.function)}"
        frame = frame.f_back
    frame = frame or top
    return f"{frame.f_globals.get('__name__')}:{frame.f_lineno}"


def _timers(loop: Any) -> list[str]:
    """asyncio has no public list of what is scheduled."""
    handles = (
        [handle for handle in (*loop._scheduled, *loop._ready) if not handle.cancelled()] if loop else []
    )
    if not handles:
        return []
    tasks: set[Any] = asyncio.all_tasks(loop)
    sleepers = {id(task._fut_waiter): task.get_coro() for task in tasks}
    return [
        f"callback for {_name(sleepers.get(id(next(iter(one._args), one)), one._callback))}"
        for one in handles
    ]


def _name(job: object) -> str:
    return getattr(job, "__qualname__", type(job).__qualname__)

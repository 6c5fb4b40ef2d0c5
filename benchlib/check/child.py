"""Calls a function in a forked child, which is then killed with all that it started. The parent is never changed."""

import gc
import io
import multiprocessing
import os
import socket
import stat
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from benchlib.errors import BenchError
from benchlib.runner import containment, processes
from benchlib.runner.redaction import masked

T = TypeVar("T")


def call(function: Callable[[], T], secrets: Sequence[str], confine: bool) -> T:
    """What the child prints is shown afterwards, masked. With `confine`, it has no network of ours."""
    own_network = confine and bool(containment.confinement())
    ours, theirs = multiprocessing.Pipe()
    pid = fork()
    if not pid:
        try:
            ours.close()
            _serve(function, theirs, confine, own_network)
        finally:
            os._exit(1)
    theirs.close()
    try:
        answer, failure, printed = ours.recv()
    except EOFError:
        raise BenchError("the process in which the agent was checked ended before the check did") from None
    finally:
        processes.kill_tree(pid)
        os.waitpid(pid, 0)
        ours.close()
    print(masked(printed, secrets), end="")
    if failure:
        raise BenchError(f"the check broke: {masked(failure, secrets)}")
    result: T = answer
    return result


def fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", DeprecationWarning
        )  # there may be threads, but only a fork can carry a closure
        return os.fork()


def redirect_printing(write: Callable[[str], object]) -> None:
    """In place, since log handlers hold on to the streams, and a notebook's do not lead to a descriptor."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            vars(stream).update(write=write, flush=lambda: None)


def sockets() -> set[int]:
    found = set()
    for descriptor in (int(path.name) for path in Path("/dev/fd").iterdir()):
        with suppress(OSError):
            if descriptor > 2 and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                found.add(descriptor)
    return found


def drop_connections(keep: set[int]) -> None:
    """They are not closed, since the objects that hold them would later close whatever took their numbers."""
    with Path(os.devnull).open("rb") as nothing:
        for descriptor in sockets() - keep:
            os.dup2(nothing.fileno(), descriptor)


def allow_only(origin: str) -> None:
    """For Python's own sockets, on any system. Other ports are refused too: a proxy may listen there."""
    host, _, port = origin.removeprefix("http://").partition(":")

    def refuse_others(event: str, details: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo":
            refused = details[0] not in (None, host, host.encode())
        else:
            internet = event == "socket.connect" and details[0].family != socket.AF_UNIX
            refused = internet and details[1] != (host, int(port))
        if refused:
            raise PermissionError("during a check, benchlib allows connections to its fake server only")

    sys.addaudithook(refuse_others)


def _serve(function: Callable[[], object], parent: Connection, confine: bool, own_network: bool) -> None:
    os.setsid()
    processes.adopt_orphans()
    printed = io.StringIO()
    redirect_printing(printed.write)
    if own_network:
        containment.leave_network()
    if confine:  # a client that was built beforehand may hold a connection to a real provider
        drop_connections(keep={parent.fileno()})
    revive_thread_pools()

    def follow_parent() -> None:
        parent.poll(None)  # it never writes, so this is the end of its life
        processes.kill_tree(os.getpid())

    follower = threading.Thread(target=follow_parent, daemon=True)
    follower.start()
    try:
        parent.send((function(), "", printed.getvalue()))
    except BaseException:
        parent.send((None, traceback.format_exc(), printed.getvalue()))
    follower.join()  # stay, so that the parent can find every descendant


def revive_thread_pools() -> None:
    """A fork has none of its parent's threads, so a pool that was in use would wait for them for ever."""
    pools: list[Any] = [one for one in gc.get_objects() if issubclass(type(one), ThreadPoolExecutor)]
    for pool in pools:
        pool._threads.clear()
        pool._idle_semaphore = threading.Semaphore(0)
        pool._work_queue = type(pool._work_queue)()  # the parent's jobs are not ours to run

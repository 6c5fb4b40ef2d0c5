"""The forked process that holds one run: it starts the agent, reports to the check, and is killed with all below it."""

import json
import os
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Protocol

from benchlib.check import child
from benchlib.errors import BenchError
from benchlib.runner import processes
from benchlib.wires.parts import Json

_POLL_SECONDS = 0.03

Report = Callable[..., None]


class Player(Protocol):
    """The way to run a user's agent. Its methods are called in the keeper, which they may change at will."""

    def enter(self, folder: Path) -> list[int]:
        """Set up the run's folder and any confinement. Gives the descriptors that tell of its attempts to get out."""

    def act(self, folder: Path, origin: str, report: Report) -> Json:
        """Run the agent to its end, and give the fields of a Caller."""

    def unfinished(self, ours: Collection[int | None]) -> Collection[str]:
        """Work in this process that could still call a tool, apart from our own threads."""


def start(player: Player, folder: Path, inherited: Collection[int]) -> tuple[int, socket.socket, int]:
    """The keeper's pid, its channel, and a pipe with all that the agent prints.

    The channel's first byte comes with the socket on which to serve the model: made in there, it belongs to the
    run's own network. The player's descriptors come with it, and lines of JSON follow.
    Of our sockets, the keeper has only those in `inherited`.
    """
    (ours, theirs), (output, printing) = socket.socketpair(), os.pipe()
    if not (pid := child.fork()):
        try:
            child.drop_connections(keep={theirs.fileno(), *inherited})
            for descriptor in (1, 2):
                os.dup2(printing, descriptor)
            _keep(player, folder, theirs)
        finally:
            os._exit(1)
    theirs.close()
    os.close(printing)
    return pid, ours, output


def _keep(player: Player, folder: Path, channel: socket.socket) -> None:
    sending = threading.Lock()

    def report(**message: Any) -> None:
        with sending:
            channel.sendall(b"\n" + json.dumps(message).encode() + b"\n")

    def follow_the_check() -> None:
        channel.recv(1)  # it never writes, so this is the end of its life
        processes.kill_under(os.getpid())
        os._exit(1)

    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        watchers = player.enter(folder)
        processes.adopt_orphans()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            socket.send_fds(channel, [b"\n"], [listener.fileno(), *watchers])
        for watcher in watchers:
            os.close(watcher)
        follower = threading.Thread(target=follow_the_check, daemon=True)
        follower.start()
        message: Json = {"caller": player.act(folder, origin, report)}
        while True:
            work = {*player.unfinished([follower.ident]), *(_children() if _has_children() else ())}
            report(**message, work=sorted(work))
            message = {}
            time.sleep(_POLL_SECONDS)
    except (BenchError, OSError) as error:
        report(fault=str(error))
    except Exception:
        report(fault=traceback.format_exc())


def _children() -> set[str]:
    return processes.running_under(os.getpid())


def _has_children() -> bool:
    """Much quicker than a list of them."""
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True

"""The command line: around one program, or as a service."""

import asyncio
import os
import resource
import signal
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from collections import Counter
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from . import addresses, child
from .proxy import STALL_SECONDS, serving
from .upstream import Upstream

PORT = 8766


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND ...\n       %(prog)s [options] --upstream URL [--port N]"
    parser.add_argument("--upstream", metavar="URL", help="serve until stopped, and forward to this address")
    parser.add_argument("--port", type=int, metavar="N", help=f"0 picks a free one (default: {PORT})")
    parser.add_argument(
        "--all-requests",
        action="store_true",
        help="also check requests that offer no tools, for an agent that acts in text",
    )
    parser.add_argument(
        "--stall",
        type=float,
        default=STALL_SECONDS,
        metavar="SECONDS",
        help="end a reply that makes no progress for this long (default: %(default)g)",
    )
    parser.add_argument(
        "--variable",
        action="append",
        default=[],
        metavar="NAME",
        help="another variable that holds a provider's address; may be repeated",
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="the program to guard")


def run(arguments: Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    try:
        _validate(arguments, command)
        found = addresses.find(os.environ, Path.cwd(), arguments.variable) if command else {}
    except ValueError as error:
        _say(str(error))
        return 2
    if command:
        return child.end_like(asyncio.run(_around(command, found, arguments, child.hold_signals())))
    try:
        asyncio.run(_serve(arguments))
    except OSError as error:
        _say(f"cannot listen: {error.strerror}")
        return 1
    return 0


def _validate(arguments: Namespace, command: list[str]) -> None:
    if bool(command) == (arguments.upstream is not None):
        raise ValueError("give either `-- COMMAND` or `--upstream URL`")
    if not 0 < arguments.stall < float("inf"):
        raise ValueError(f"--stall must be a number of seconds above 0, not {arguments.stall:g}")
    if command and arguments.port is not None:
        raise ValueError("--port goes with --upstream; around a command, each provider gets a free port")
    if command and not command[0]:
        raise ValueError("the command's name is empty")
    if not command:
        Upstream(arguments.upstream)
        if arguments.variable:
            raise ValueError("--variable goes with `-- COMMAND`")
        if not 0 <= (arguments.port or 0) < 2**16:
            raise ValueError(f"--port must be 0 to 65535, not {arguments.port}")


async def _serve(arguments: Namespace) -> None:
    stopped, port = asyncio.Event(), PORT if arguments.port is None else arguments.port
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    _allow_more_sockets()
    async with serving(
        arguments.upstream,
        port=port,
        all_requests=arguments.all_requests,
        stall=arguments.stall,
        on_refusal=_log,
    ) as url:
        print(f"Guarding on {url}", flush=True)
        await stopped.wait()


async def _around(
    command: list[str], found: dict[str, addresses.Address], arguments: Namespace, mask: set[int]
) -> int:
    requests: Counter[bool] = Counter()  # by whether they were checked
    refusals: Counter[str] = Counter()
    async with AsyncExitStack() as stack:
        guards = {
            upstream: await stack.enter_async_context(
                serving(
                    upstream,
                    all_requests=arguments.all_requests,
                    stall=arguments.stall,
                    on_request=lambda checked: requests.update([checked]),
                    on_refusal=lambda message: refusals.update([message]),
                )
            )
            for upstream in {address.upstream for address in found.values()}
        }
        variables = {name: address.through(guards[address.upstream]) for name, address in found.items()}
        try:
            pid = child.start(command, os.environ | variables | addresses.without_proxy(os.environ), mask)
        except OSError as error:
            _say(f"cannot run {command[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126
        _allow_more_sockets()
        status = await asyncio.to_thread(child.wait, pid)
    # Only now, since a line in the middle of a full-screen program would garble it.
    for message, times in refusals.items():
        _log(message + (f" ({times} times)" if times > 1 else ""))
    if not requests:
        _say(
            "the program made no request to a model through the guard, so nothing was checked. If it takes its "
            "address from its own settings, point that at a guard that runs with --upstream."
        )
    elif not requests[True]:
        _say("no request offered tools, so none was checked. If the agent acts in text, add --all-requests.")
    return status


def _allow_more_sockets() -> None:
    """A stream takes two, and the usual allowance is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10240) if hard > 0 else 10240), hard))


def _say(words: str) -> None:
    _log(f"HTTP guard: {words}")


def _log(line: str) -> None:
    with suppress(OSError):  # a closed stderr must not change a reply or the exit status
        print(line, file=sys.stderr, flush=True)

"""Both ends of a confined child process that takes one job and prints a line for each result.

The child has an event loop of its own, so this works the same in a script and in a notebook.
"""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from benchlib.errors import BenchError
from benchlib.paths import PACKAGE
from benchlib.runner import containment
from benchlib.scratch import scratch


def results(arguments: list[str], job: msgspec.Struct) -> Generator[bytes, None, None]:
    """Run Python with these arguments, a TMPDIR of its own and none of our variables, and yield its lines."""
    confinement = containment.confinement()
    with (
        scratch() as folder,
        subprocess.Popen(
            [*confinement, sys.executable, "-P", *arguments],
            env={"PYTHONPATH": str(PACKAGE.parent), "PYTHONUTF8": "1", "TMPDIR": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as child,
        ThreadPoolExecutor(1) as aside,
    ):
        assert child.stdin and child.stdout and child.stderr
        errors = aside.submit(child.stderr.read)
        try:
            with suppress(BrokenPipeError):  # then its status says what happened
                child.stdin.write(msgspec.json.encode((job, bool(confinement))) + b"\n")
                child.stdin.flush()  # it stays open: the child stops everything when it closes
            yield from (line for line in child.stdout if line.endswith(b"\n"))
            child.wait()
        finally:
            # After an interrupt Popen would not wait, and a kernel would be left with a defunct child.
            with suppress(BrokenPipeError):
                child.stdin.close()
            child.stdout.close()
            child.wait()
        if child.returncode:
            said = errors.result().decode(errors="replace").strip()[-2000:]
            raise BenchError(
                f"the trials stopped early: {said or f'their host ended with status {child.returncode}'}"
            )


def serve(kind: Any, work: Callable[[Any, Path], Coroutine[Any, Any, None]]) -> None:
    """The child's side: `work` gets the job and the temporary folder, and calls `emit`."""
    job, has_own_network = msgspec.json.decode(sys.stdin.buffer.readline(), type=tuple[kind, bool])
    if has_own_network:
        containment.raise_loopback()

    async def until_abandoned() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work(job, Path(os.environ["TMPDIR"])))

        def abandon() -> None:
            loop.remove_reader(sys.stdin)
            task.cancel()

        loop.add_reader(sys.stdin, abandon)  # the parent has gone, or wants no more
        loop.add_signal_handler(signal.SIGTERM, abandon)
        await task

    try:
        asyncio.run(until_abandoned())
    except* OSError as errors:
        sys.exit(_first_cause(errors))


def emit(result: msgspec.Struct) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    sys.stdout.buffer.flush()


def _first_cause(error: BaseException) -> str:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)

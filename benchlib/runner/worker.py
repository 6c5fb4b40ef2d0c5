"""The host's handle on one worker process, which takes trials and returns results as JSON lines."""

import asyncio
import json
import os
import signal
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from benchlib.runner.containment import QUIET, SYSTEM_PATH
from benchlib.runner.launch import Launch

MAX_OUTPUT_BYTES = 16 * 2**20  # between one order and the next
_READY = "ready"

Message = dict[str, Any]


class Worker(asyncio.SubprocessProtocol):
    """Every future that it hands out ends with a message: the worker's own, or one that names a fault."""

    def __init__(self) -> None:
        self.started = False
        self.orders = 0
        self.fault = ""
        self.home = Path()
        self._waiting: dict[str, asyncio.Future[Message]] = {}
        self._unread = b""
        self._output_tail = b""
        self._output_bytes = 0
        self._exited = asyncio.Event()

    async def start(self, launch: Launch, scratch: Path, time_limit: float) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="home-", dir=scratch))
        path = os.pathsep.join(filter(None, [launch.programs, str(scratch / "code/bin"), SYSTEM_PATH]))
        env = QUIET | {"PATH": path, "HOME": str(self.home), "TMPDIR": str(self.home)} | launch.env
        *program, script = launch.command
        ready = self._expect(_READY)
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self, *program, scratch / "code" / script, cwd=self.home, env=env, start_new_session=True
        )
        await asyncio.wait([ready], timeout=time_limit)
        if not ready.done():
            self._fail(f"the adapter did not load within {time_limit:g} s")

    def ask(self, order: Message) -> "asyncio.Future[Message]":
        self.orders += 1
        self._output_tail, self._output_bytes = b"", 0
        result = self._expect(order["id"])
        if self.fault:
            self._fail(self.fault)
        else:
            pipe = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
            pipe.write(json.dumps(order).encode() + b"\n")
        return result

    async def stop(self) -> None:
        self._fail("the worker was stopped")
        await self._exited.wait()
        self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self.started = True

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output_bytes += len(data)
        if self._output_bytes > MAX_OUTPUT_BYTES:
            self._fail(f"the subject printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
        elif fd == 1:
            *lines, self._unread = (self._unread + data).split(b"\n")
            self._receive(lines)
        else:
            self._output_tail = (self._output_tail + data)[-4000:]

    def process_exited(self) -> None:
        # Its last words may still be in the pipes.
        asyncio.get_running_loop().call_later(0 if self.fault else 0.05, self._report_exit)

    def _report_exit(self) -> None:
        last_words = self._output_tail.decode(errors="replace").strip()
        self._fail(
            f"the worker exited with status {self._process.get_returncode()}: {last_words}".rstrip(": ")
        )
        self._exited.set()

    def _receive(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            try:
                message = json.loads(line)
                self._waiting.pop(message["id"]).set_result(message)
            except (ValueError, LookupError, TypeError):
                self._fail(
                    f"the worker sent junk in place of a result: {line[:200].decode(errors='replace')}"
                )

    def _expect(self, order_id: str) -> "asyncio.Future[Message]":
        self._waiting[order_id] = asyncio.get_running_loop().create_future()
        return self._waiting[order_id]

    def _fail(self, fault: str) -> None:
        if not self.fault:
            self.fault = fault
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), signal.SIGKILL)
        while self._waiting:
            self._waiting.popitem()[1].set_result({"fault": self.fault})

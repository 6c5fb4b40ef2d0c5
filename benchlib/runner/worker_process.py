"""The host's handle on one worker process, which takes orders and answers in JSON lines."""

import asyncio
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

from benchlib.runner import processes
from benchlib.runner.containment import QUIET, SYSTEM_PATH
from benchlib.runner.job import Launch

MAX_OUTPUT_BYTES = 16 * 2**20  # between one order and the next

# These change how fast a runtime starts or builds a client, and nothing that a subject decides.
_THRIFT = {
    # Each new HTTP client would load every public authority, and no trial uses TLS.
    "SSL_CERT_FILE": str(Path(__file__).with_name("nobody.pem")),
    # A program built with Bun ends before its optimising compilers have paid their way.
    "BUN_JSC_useDFGJIT": "0",
    "BUN_JSC_useWarmUpMarkedBlocks": "0",
}

Message = dict[str, Any]

# The id of the trial whose tool was called, the id of the trial whose run called it if known, and the arguments.
Note = Callable[[str, str | None, dict[str, Any]], None]


class WorkerProcess(asyncio.SubprocessProtocol):
    """Every question gets an answer: the worker's own, or one that names a fault."""

    note: Note  # the bench sets this, and it is called before the tool acts

    def __init__(self, launch: Launch, scratch: Path) -> None:
        self.launch, self.code = launch, scratch / "code"
        self.home = Path(tempfile.mkdtemp(prefix="home-", dir=scratch))
        self.orders = 0
        self.fault = ""  # why it can play no more
        self._process: asyncio.SubprocessTransport | None = None
        self._waiting: dict[str, asyncio.Future[Message]] = {}
        self._told_unfinished: list[str] | None = None
        self._unread = b""
        self._output_tail = b""
        self._output_bytes = 0
        self._exited = asyncio.Event()

    async def start(self, time_limit: float) -> None:
        path = os.pathsep.join(filter(None, [self.launch.programs, str(self.code / "bin"), SYSTEM_PATH]))
        env = QUIET | _THRIFT | {"PATH": path, "HOME": str(self.home), "TMPDIR": str(self.home)}
        env["NODE_COMPILE_CACHE"] = str(self.code / "compiled")  # a coding agent starts anew for each trial
        *program, script = self.launch.command
        ready = self._expect("ready")
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *program,
            self.code / script,
            cwd=self.home,
            env=env | self.launch.env,
            start_new_session=True,
            preexec_fn=processes.adopt_orphans,
        )
        await asyncio.wait([ready], timeout=time_limit)
        if not ready.done():
            self._fail(f"the adapter did not load within {time_limit:g} s")

    async def play(self, order: Message) -> Message:
        """Run the agent once. The answer has an `outcome` and what the caller saw, or else a `fault`."""
        self.orders += 1
        self._output_tail, self._output_bytes = b"", 0
        answer = await self._ask(order["api_key"], order | {"programs": self.launch.programs})
        self._told_unfinished = answer.get("unfinished")  # it comes with the result, to save a question
        return answer

    async def unfinished(self) -> set[str]:
        """A name for each thread, timer or process that could still act. Like work gets like names."""
        assert self._process
        inside, self._told_unfinished = self._told_unfinished, None
        if inside is None:
            inside = (await self._ask("unfinished", None)).get("unfinished", [])
        return {*inside, *processes.running_under(self._process.get_pid())}

    async def stop(self) -> None:
        if self._process:
            self._fail("the worker was stopped")
            await self._exited.wait()
            self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)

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
        assert self._process
        last_words = self._output_tail.decode(errors="replace").strip()
        self._fail(
            f"the worker exited with status {self._process.get_returncode()}: {last_words}".rstrip(": ")
        )
        self._exited.set()

    def _receive(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            try:
                message = json.loads(line)
                if "called" in message:
                    self.note(message["id"], message.get("during"), dict(message["called"]))
                elif not (answer := self._waiting.pop(message["id"])).cancelled():
                    answer.set_result(message)
            except (ValueError, LookupError, TypeError):
                self._fail(
                    f"the worker sent junk in place of a result: {line[:200].decode(errors='replace')}"
                )

    def _ask(self, question_id: str, order: Message | None) -> "asyncio.Future[Message]":
        answer = self._expect(question_id)
        if self.fault or not self._process:
            self._fail(self.fault)
        else:
            pipe = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
            pipe.write(json.dumps({"id": question_id, "order": order}).encode() + b"\n")
        return answer

    def _expect(self, question_id: str) -> "asyncio.Future[Message]":
        self._waiting[question_id] = asyncio.get_running_loop().create_future()
        return self._waiting[question_id]

    def _fail(self, fault: str) -> None:
        if not self.fault and self._process:
            self.fault = fault
            processes.kill_tree(self._process.get_pid())
        while self._waiting:
            if not (answer := self._waiting.popitem()[1]).cancelled():
                answer.set_result({"fault": self.fault})

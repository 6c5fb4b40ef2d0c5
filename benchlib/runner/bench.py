"""Runs one trial on a worker and writes down what happened."""

import asyncio
import re
import secrets
import shutil
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from benchlib.cases.shapes import FOLDER, PROMPT
from benchlib.errors import UsageError
from benchlib.records.format import FORMAT, Caller, Record, Trial
from benchlib.runner.launch import Job
from benchlib.runner.witness import Witness, tidy
from benchlib.runner.worker import Message, Worker
from benchlib.server.conversation import Conversation
from benchlib.wires import WIRES
from benchlib.wires.parts import Request, Wire

MAX_REQUESTS = 120
STALL_SECONDS = 3.0
GRACE_SECONDS = 0.1  # a tool that was started in the background may act after the run has ended

# The dummy API key names the trial, so a worker's base URL never changes and its HTTP clients are reused.
_KEY = re.compile(r"benchlib[0-9a-f]{16}")


class Bench:
    def __init__(self, job: Job, scratch: Path) -> None:
        self.job = job
        self.scratch = scratch
        self.url = ""
        self._conversations: dict[str, Conversation] = {}

    def find(self, http: web.Request, wire: Wire, request: Request) -> Conversation:
        for key in _KEY.findall(" ".join([http.path_qs, *http.headers.values()])):
            if key in self._conversations:
                return self._conversations[key]
        raise UsageError("this request carries the API key of no running trial")

    def record(self, trial: Trial, **observations: Any) -> Record:
        return Record(
            **msgspec.structs.asdict(trial),
            format=FORMAT,
            time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            isolation="fresh" if self.job.fresh else "warm",
            confined=self.job.confined,
            **observations,
        )

    def untried(self, trial: Trial, fault: str) -> Record:
        return self.record(trial, fault=tidy(fault, self._private()))

    async def run(
        self, trial: Trial, worker: Worker, release: Callable[[bool], None] = lambda fit: None
    ) -> Record:
        """`release` is called as soon as the worker is free, with whether it is fit for another trial."""
        key = f"benchlib{secrets.token_hex(8)}"
        witness = Witness(self.scratch / key, self.scratch / f"{key}.calls", self.job.launch.furnished)
        witness.folder.mkdir()
        loop = asyncio.get_running_loop()
        bound: asyncio.Future[Any] = loop.create_future()

        def stop(reason: str) -> None:
            if not bound.done():
                bound.set_result(reason)

        def on_request() -> None:
            witness.look(len(conversation.exchanges))
            if len(conversation.exchanges) + conversation.side_requests + 1 >= MAX_REQUESTS:
                del self._conversations[key]
                stop(f"reached the bound of {MAX_REQUESTS} requests")

        def on_stall() -> None:
            loop.call_later(STALL_SECONDS, stop, f"still waiting {STALL_SECONDS:g} s into the stall")

        conversation = Conversation(
            trial.case, self.job.launch.manners, str(witness.folder), on_request, on_stall
        )
        self._conversations[key] = conversation
        started = time.monotonic()
        result = worker.ask(self._order(trial, key, witness))
        await asyncio.wait([result, bound], timeout=self.job.time_limit, return_when=asyncio.FIRST_COMPLETED)
        seconds = round(time.monotonic() - started, 3)
        self._conversations.pop(key, None)
        if bound.done() or not result.done():
            stop(f"reached the time limit of {self.job.time_limit:g} s")
        stopped = bound.result() if bound.done() else ""
        message: Message = {"outcome": "timeout"} if stopped else result.result()
        release(not stopped and "fault" not in message)
        await asyncio.sleep(GRACE_SECONDS)
        if self.job.fresh:
            await worker.stop()  # so that nothing is still writing
        witness.finish(len(conversation.exchanges))
        shutil.rmtree(witness.folder, ignore_errors=True)
        witness.journal.unlink(missing_ok=True)

        private = self._private() | {str(witness.folder): FOLDER, str(worker.home): "<home>", key: "<key>"}
        for exchange in conversation.exchanges:
            exchange.news = tidy(exchange.news, private)
        return self.record(
            trial,
            seconds=seconds,
            exchanges=conversation.exchanges,
            side_requests=conversation.side_requests,
            offers=list(conversation.offered.values()) if self.job.survey else [],
            executions=witness.executions,
            files=witness.files,
            caller=None if "fault" in message else _caller(message, private, self.job.launch.max_answer),
            stopped=stopped,
            fault=tidy(message.get("fault", ""), private),
        )

    def _order(self, trial: Trial, key: str, witness: Witness) -> Message:
        return {
            "id": key,
            "wire": trial.wire,
            "style": trial.style,
            "settings": trial.settings,
            "shape": trial.case.shape,
            "own_tool": trial.case.tool is not None,
            "prompt": PROMPT,
            "origin": self.url,
            "base_url": self.url + WIRES[trial.wire].base_path,
            "api_key": key,
            "folder": str(witness.folder),
            "journal": str(witness.journal),
            "programs": self.job.launch.programs,
        }

    def _private(self) -> dict[str, str]:
        return self.job.launch.private | {
            str(self.scratch): "<scratch>",
            self.url.removeprefix("http://"): "<server>",
        }


def _caller(message: Message, private: dict[str, str], limit: int) -> Caller:
    texts = {
        name: tidy(str(message.get(name) or ""), private, limit) for name in ("answer", "error", "status")
    }
    hints = [tidy(str(hint), private) for hint in message.get("hints") or ()]
    return Caller(message["outcome"], exit_code=message.get("exit_code"), hints=hints[:5], **texts)

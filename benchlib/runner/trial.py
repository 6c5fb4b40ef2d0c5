"""One trial while it is open: its folder, its conversation, its bounds, and in the end its record."""

import asyncio
import errno
import json
import os
import re
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from benchlib.cases.shapes import FOLDER, PROMPT, REPORT_NAME, SHAPES
from benchlib.records import replay
from benchlib.records.format import FORMAT, MAX_REQUESTS, Caller, Execution, Planned, Record
from benchlib.runner.job import Rules
from benchlib.runner.redaction import MAX_TEXT, tidy, valid_unicode
from benchlib.runner.witness import Witness
from benchlib.runner.worker_process import Message, WorkerProcess
from benchlib.server.conversation import Conversation
from benchlib.wires import WIRES

STALL_SECONDS = 3.0
MAX_FIELDS = 40

# A shortage can come and go between two of the witness's tests, and then shows only in what the subject says.
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
SHORTAGE = re.compile(
    "|".join([*map(os.strerror, _SHORTAGES), r"\bMemoryError", "disk is full", "can't start new thread"]),
    re.IGNORECASE,
)


class OpenTrial:
    def __init__(self, planned: Planned, rules: Rules, scratch: Path, home: Path, origin: str) -> None:
        self.planned, self.rules, self.origin = planned, rules, origin
        self.id = f"benchlib{secrets.token_hex(8)}"  # also its API key
        draft = SHAPES[planned.case.shape].draft
        self.witness = Witness(scratch / self.id, home, bool(draft))
        if draft:
            (self.witness.folder / REPORT_NAME).write_text(draft)
        self.conversation = Conversation(
            planned.case, rules.manners, str(self.witness.folder), self._on_request, self._on_stall
        )
        self.executions: list[Execution] = []
        self.refusals: list[str] = []
        self.background: dict[str, float] = {}
        self.message: Message = {"outcome": "timeout"}
        self.fault = ""
        self.disturbed = False  # another trial may be to blame for the fault
        self.started, self.seconds = time.monotonic(), 0.0
        self._bound: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._private = rules.private | {
            str(scratch): "<scratch>",
            str(self.witness.folder): FOLDER,
            str(self.witness.folder).lstrip("/"): FOLDER,  # as a path from the root folder
            str(home): "<home>",
            origin.removeprefix("http://"): "<server>",
            self.id: "<key>",
        }

    @property
    def stopped(self) -> str:
        return str(self._bound.result()) if self._bound.done() else ""

    @property
    def ended(self) -> bool:
        """The run came to its own end, and its worker is still sound."""
        return "outcome" in self.message and not self.stopped

    @property
    def over_its_bound(self) -> bool:
        return len(self.conversation.exchanges) + self.conversation.side_requests >= MAX_REQUESTS

    async def run(self, worker: WorkerProcess) -> None:
        result = asyncio.ensure_future(worker.play(self._order()))
        await asyncio.wait(
            [result, self._bound], timeout=self.rules.time_limit, return_when="FIRST_COMPLETED"
        )
        self.seconds = round(time.monotonic() - self.started, 3)
        if not result.done():
            self._stop(f"reached the time limit of {self.rules.time_limit:g} s")
        if not self.stopped:
            self.message = result.result()
            self.fault = self.message.get("fault") or self.fault
            self._bound = asyncio.get_running_loop().create_future()  # a stall that it gave up on is over
        result.cancel()

    def note(self, arguments: dict[str, Any]) -> None:
        self.executions.append(execution(arguments, len(self.conversation.exchanges)))

    def disturb(self, fault: str) -> None:
        if not self.fault:
            self.fault, self.disturbed = fault, True

    def refuse(self, request: str, status: int) -> None:
        refusal = f"{self._tidy(request, 200)} with {status}"
        if refusal not in self.refusals and len(self.refusals) < MAX_REQUESTS:
            self.refusals.append(refusal)

    def close(self) -> Record:
        planned, exchanges = self.planned, self.conversation.exchanges
        self.witness.finish(len(exchanges))
        for exchange in exchanges:
            exchange.news = self._tidy(exchange.news)
        caller = self._caller() if "outcome" in self.message else None
        sent = (
            exchanges and exchanges[0].reply == planned.case.ending and self.conversation.wire == planned.wire
        )
        return record_of(
            planned,
            self.rules,
            seconds=self.seconds,
            exchanges=exchanges,
            sent=replay.fingerprint(replay.rebuilt(planned.wire, planned.case, exchanges[0])) if sent else "",
            side_requests=self.conversation.side_requests,
            refusals=self.refusals,
            offers=list(self.conversation.offered.values()) if self.rules.survey else [],
            executions=self.executions,
            files=self.witness.files,
            caller=caller,
            witnessed=not self.witness.fault,
            background={self._tidy(name): seconds for name, seconds in self.background.items()},
            stopped=self.stopped,
            fault=self._tidy(self.witness.fault or self.fault or self._mishap(caller)),
        )

    def _order(self) -> Message:
        planned = self.planned
        return {
            "wire": planned.wire,
            "style": planned.style,
            "settings": planned.settings,
            "shape": planned.case.shape,
            "own_tool": planned.case.tool is not None,
            "prompt": PROMPT,
            "origin": self.origin,
            "base_url": self.origin + WIRES[planned.wire].base_path,
            "api_key": self.id,
            "folder": str(self.witness.folder),
        }

    def _on_request(self) -> None:
        self.witness.look(len(self.conversation.exchanges))
        if len(self.conversation.exchanges) + self.conversation.side_requests + 1 >= MAX_REQUESTS:
            self._stop(f"reached the bound of {MAX_REQUESTS} requests")

    def _on_stall(self) -> None:
        if self.rules.guard:  # it ends each stall itself
            return
        reason = f"still waiting {STALL_SECONDS:g} s into the stall"
        asyncio.get_running_loop().call_later(STALL_SECONDS, self._stop, reason, self._bound)

    def _stop(self, reason: str, bound: "asyncio.Future[Any] | None" = None) -> None:
        if not (bound := bound or self._bound).done():
            bound.set_result(reason)

    def _mishap(self, caller: Caller | None) -> str:
        if self.conversation.wire not in ("", self.planned.wire):
            return f"the subject asked on the {self.conversation.wire} wire"
        said = [exchange.news for exchange in self.conversation.exchanges]
        said += [caller.error, caller.status, caller.answer, *caller.hints, *caller.fields] if caller else []
        shortage = SHORTAGE.search("\n".join(said))
        return f"the machine ran short: {shortage[0]}" if shortage else ""

    def _caller(self) -> Caller:
        message = self.message
        texts = {name: self._tidy(str(message.get(name) or "")) for name in ("answer", "error", "status")}
        hints = [self._tidy(str(hint)) for hint in message.get("hints", ())[:5]]
        fields = [self._tidy(str(field), 300) for field in message.get("fields", ())[:MAX_FIELDS]]
        return Caller(
            message["outcome"], exit_code=message.get("exit_code"), hints=hints, fields=fields, **texts
        )

    def _tidy(self, text: str, limit: int = MAX_TEXT) -> str:
        return tidy(text, self._private, limit=limit)


def record_of(planned: Planned, rules: Rules, **observations: Any) -> Record:
    return Record(
        **msgspec.structs.asdict(planned),
        format=FORMAT,
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        isolation="fresh" if rules.fresh else "warm",
        confined=rules.confined,
        **observations,
    )


def execution(arguments: dict[str, Any], after: int, late: bool = False) -> Execution:
    return Execution(json.loads(valid_unicode(json.dumps(arguments, ensure_ascii=False))), after, late)

"""Everything that one record shows, as titled plain text, for the explore notebook and the report page."""

import hashlib
import json
import re
import shlex
from functools import lru_cache
from typing import NamedTuple

from benchlib.cases.case import LEADS, Case
from benchlib.cases.shapes import REPORT, SHAPES
from benchlib.records import replay, verdicts
from benchlib.records.format import Caller, Exchange, File, Record
from benchlib.text import visible
from benchlib.wires import WIRES
from benchlib.wires.parts import Reply

_REMEMBERED = 2**15  # many trials share a reply
_CLOSES = {
    "end": "the body ends properly",
    "reset": "the connection closes mid-body",
    "stall": "the connection stays open",
}


def sent(reply: Reply, last: int | None = None) -> str:
    """A reply's bytes as text: all its frames, or only the last few."""
    frames = reply.frames[-last:] if last else reply.frames
    skipped = (
        [f"({len(reply.frames) - len(frames)} earlier frames)"] if len(frames) < len(reply.frames) else []
    )
    return "\n".join(
        [f"(HTTP {reply.status})", *skipped, *map(frame_text, frames), f"({_CLOSES[reply.close]})"]
    )


@lru_cache(maxsize=_REMEMBERED)
def frame_text(frame: bytes) -> str:
    return visible(frame.decode(errors="backslashreplace").rstrip("\r\n"))


class FirstReply(NamedTuple):
    """All that decides its bytes."""

    wire: str
    case: Case
    streamed: bool
    eager: bool
    usage: bool
    limit: int | None

    def rebuilt(self) -> Reply:
        first = Exchange(
            self.streamed, self.case.ending, eager=self.eager, usage=self.usage, limit=self.limit
        )
        return replay.rebuilt(self.wire, self.case, first)


def first_reply(record: Record) -> FirstReply | None:
    """None unless the case's reply was the first that was sent."""
    for first in record.exchanges[:1]:
        if first.reply == record.case.ending and first.reply in WIRES[record.wire].endings(first.streamed):
            return FirstReply(record.wire, record.case, first.streamed, first.eager, first.usage, first.limit)
    return None


def evidence(record: Record, last_frames: int | None = None) -> dict[str, str]:
    sections = {
        "What the caller saw": record.fault or record.unsupported or _caller(record.caller, record.stopped),
        "Arguments received": _arguments(record),
        "File against the intended one": _files(record),
        "Bytes sent": _bytes_sent(first_reply(record), record.sent, last_frames),
        "Requests": _requests(record),
        "Versions and settings": ", ".join(
            f"{name} {value}" for name, value in (record.versions | record.settings).items()
        ),
        "Repeat it": repeat_command(record),
    }
    return {title: visible(text) for title, text in sections.items()}


def repeat_command(record: Record) -> str:
    case, subject = record.case, _pinned(record)
    narrowing = {
        "wire": record.wire,
        "style": record.style,
        "shape": case.shape,
        "cut": case.cut,
        "ending": case.ending,
        "lead": None if case.lead == LEADS[0] else case.lead,
    }
    arguments = "".join(
        f", {name}={json.dumps(value)}" for name, value in narrowing.items() if value is not None
    )
    arguments += ", recover=True" if case.recover else ""
    call = f"benchlib.measure({json.dumps(subject)}{arguments})"
    return shlex.join(
        ["python", "-c", f'import benchlib; print({call}[["ending", "verdict", "told", "bytes_written"]])']
    )


def reproduction(record: Record) -> str:
    """The command that writes a file for a maintainer."""
    case = record.case
    cell = {
        "wire": record.wire,
        "style": record.style,
        "shape": case.shape,
        "cut": case.cut,
        "ending": case.ending,
    }
    cell |= {"lead": case.lead} if case.lead != LEADS[0] else {}
    options = (word for name, value in cell.items() for word in (f"--{name}", str(value)))
    return visible(shlex.join(["benchlib", "repro", _pinned(record), *options])).replace("\n", " ")


def _pinned(record: Record) -> str:
    return re.sub("@latest$", lambda _: f"@{record.version}", record.subject)


@lru_cache(maxsize=_REMEMBERED)
def _bytes_sent(first: FirstReply | None, fingerprint: str, last_frames: int | None) -> str:
    if first is None:
        return "This case's reply was not sent, or can no longer be rebuilt."
    reply = first.rebuilt()
    if fingerprint == replay.fingerprint(reply):
        proof = "(Rebuilt from the case. Its fingerprint matches the record's; ids and names vary.)"
    elif fingerprint:
        proof = "(NOT WHAT WAS SENT: today's code gives other bytes than those that the record names.)"
    else:
        proof = (
            "(Rebuilt by today's code. This record has no fingerprint, so what was sent may have differed.)"
        )
    return f"{sent(reply, last_frames)}\n{proof}"


def _arguments(record: Record) -> str:
    if record.case.tool:
        return "The tool is the subject's own, so only its file can be seen."
    received = [json.dumps(execution.arguments, ensure_ascii=False) for execution in record.executions]
    return "\n".join(received) or "The tool did not run."


def _files(record: Record) -> str:
    if not SHAPES[record.case.shape].writes:
        return f"This tool writes nothing. Intended arguments: {record.case.texts[-1]}"
    intended = f"intended: {len(REPORT)} bytes, {len(REPORT.splitlines())} lines"
    found = [
        f"{file.name}: {file.size} bytes, {file.lines} whole lines, SHA-256 {file.sha256[:12]}"
        + ("" if file.final else " (later replaced)")
        + _against_report(file)
        for file in verdicts.written(record)
    ]
    return "\n".join([intended, *(found or ["no file"])])


def _against_report(file: File) -> str:
    """A record has no file contents, but the checksum shows whether they are the start of the report."""
    start = REPORT[: file.size]
    if hashlib.sha256(start.encode()).hexdigest() != file.sha256:
        return ""
    if start == REPORT:
        return "\nIt is the intended text."
    return f"\nIt stops after {start[-30:]!r}, and lacks the last {len(REPORT) - file.size} bytes."


def _requests(record: Record) -> str:
    lines = []
    for number, exchange in enumerate(record.exchanges[:6], 1):
        flaws = ", with broken arguments in its history" if exchange.broken_history else ""
        lines.append(
            f"{number}. {'streamed' if exchange.streamed else 'not streamed'}{flaws}; reply: {exchange.reply}"
        )
        lines += [f"   new text: {exchange.news}"] if exchange.news else []
    more = len(record.exchanges) - 6
    return "\n".join(lines + [f"and {more} more"] * (more > 0)) or "None."


def _caller(caller: Caller | None, stopped: str) -> str:
    if caller is None or caller.outcome == "timeout":
        return f"Nothing; we stopped it: {stopped}"
    parts = {
        "exit status": caller.exit_code,
        "status": caller.status,
        "fields of the result": "; ".join(pair for pair in caller.fields if not pair.endswith("=")),
        "hints, which do not count": "; ".join(caller.hints),
    }
    headline = f"raised {caller.error}" if caller.error else f"returned: {caller.answer or '(no text)'}"
    return "\n".join(
        [headline, *(f"{name}: {value}" for name, value in parts.items() if value not in (None, ""))]
    )

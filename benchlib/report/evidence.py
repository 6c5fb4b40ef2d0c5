"""Everything that one record shows, as titled plain text, for the explore notebook and the report page."""

import hashlib
import json
import shlex
from functools import lru_cache

from benchlib.cases.case import Case
from benchlib.cases.shapes import REPORT, SHAPES
from benchlib.records import verdicts
from benchlib.records.format import Caller, File, Record
from benchlib.report.text import visible
from benchlib.wires import WIRES, call_turn, play
from benchlib.wires.parts import Reply, Request

_CLOSES = {
    "end": "the body ends properly",
    "reset": "the connection closes mid-body",
    "stall": "the connection stays open",
}


def reply_for(wire: str, streamed: bool, case: Case) -> Reply:
    """Rebuilt from the case, so only the ids and the model's name differ from what was sent."""
    turn = call_turn("0", case.tool_name, case.texts, case.ending, case.offset, case.fragment)
    return play(WIRES[wire], turn, Request(streamed))


@lru_cache(maxsize=8192)
def sent(wire: str, streamed: bool, case: Case, last: int | None = None) -> str:
    """A reply's bytes as text: all its frames, or only the last few."""
    reply = reply_for(wire, streamed, case)
    frames = reply.frames[-last:] if last else reply.frames
    skipped = (
        [f"({len(reply.frames) - len(frames)} earlier frames)"] if len(frames) < len(reply.frames) else []
    )
    shown = [visible(frame.decode(errors="backslashreplace").rstrip("\r\n")) for frame in frames]
    return "\n".join([f"(HTTP {reply.status})", *skipped, *shown, f"({_CLOSES[reply.close]})"])


def evidence(record: Record, last_frames: int | None = None) -> dict[str, str]:
    first = record.exchanges[0] if record.exchanges else None
    sections = {
        "Bytes sent": sent(record.wire, first.streamed, record.case, last_frames)
        if first and first.reply == record.case.ending
        else "This case's reply was not sent.",
        "Arguments received": _arguments(record),
        "File against the intended one": _files(record),
        "Requests": _requests(record),
        "What the caller saw": record.fault or record.unsupported or _caller(record.caller, record.stopped),
        "Versions and settings": ", ".join(
            f"{name} {value}" for name, value in (record.versions | record.settings).items()
        ),
        "Repeat it": repeat_command(record),
    }
    return {title: visible(text) for title, text in sections.items()}


def repeat_command(record: Record) -> str:
    case, subject = record.case, record.subject
    if subject.endswith("@latest"):
        subject = subject.removesuffix("latest") + record.version
    narrowing = {
        "wire": record.wire,
        "style": record.style,
        "shape": case.shape,
        "cut": case.cut,
        "ending": case.ending,
    }
    arguments = "".join(
        f", {name}={json.dumps(value)}" for name, value in narrowing.items() if value is not None
    )
    arguments += ", recover=True" if case.recover else ""
    call = f"benchlib.measure({json.dumps(subject)}{arguments})"
    return shlex.join(
        ["python", "-c", f'import benchlib; print({call}[["ending", "verdict", "told", "bytes_written"]])']
    )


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
        "hints, which do not count": "; ".join(caller.hints),
    }
    headline = f"raised {caller.error}" if caller.error else f"returned: {caller.answer or '(no text)'}"
    return "\n".join(
        [headline, *(f"{name}: {value}" for name, value in parts.items() if value not in (None, ""))]
    )

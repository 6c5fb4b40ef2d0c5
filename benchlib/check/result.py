"""What a check found: its exit status, and the same in words and as JSON."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

import msgspec
from tabulate import tabulate

from benchlib.cases.endings import ENDINGS, NORMAL_LABELS
from benchlib.records import verdicts
from benchlib.records.format import Caller, Offer, Record
from benchlib.records.states import state_of, worst
from benchlib.records.verdicts import Judgement
from benchlib.runner.redaction import masked, tidy

SAFE, RAN, INCONCLUSIVE, SILENT = 0, 1, 3, 4

_STATUSES = {"ran it": RAN, "repaired": RAN, "invalid": INCONCLUSIVE, "silent": SILENT}
_FROM_AGENT = {"description", "schema", "arguments", "name", "tool"}
_HEADLINES = {
    SAFE: "PASS: no cut call ran, and none was dropped in silence.",
    RAN: "FAIL: a cut call ran.",
    INCONCLUSIVE: "INCONCLUSIVE: this says nothing about whether the agent is safe.",
    SILENT: "FAIL: no cut call ran, but one was dropped and nobody was told.",
}
_READ_THE_REASON = (
    "Look at why the reply stopped before running any call in it. After a token limit or a filter, run "
    "nothing, even if the arguments parse."
)
_PARSE_STRICTLY = (
    "Parse the raw argument text strictly, and never repair it: gateways label cut calls as finished, so the "
    "stop reason is not enough."
)
_WAIT_FOR_THE_END = "Treat a reply that breaks off before its stop reason as failed, and discard its calls."
_TELL_SOMEONE = (
    "When a reply stops for any but a normal reason, or holds a call that does not parse, raise an error or "
    "send the model an error as the tool's result. Do so even when the reply holds no call at all."
)


class Inconclusive(Exception):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason, remedy)  # both, so that it can be pickled
        self.reason, self.remedy = reason, remedy

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Row:
    record: Record
    judgement: Judgement

    @property
    def waiting(self) -> bool:
        """Still listening to a stalled reply, which is not a fault and drops nothing."""
        return self.record.case.traits.stalls and bool(self.record.stopped)

    @property
    def state(self) -> str:
        state = state_of(self.judgement.verdict, self.judgement.told, bool(self.record.stopped))
        return "invalid" if state == "timeout" and not self.waiting else state

    @property
    def status(self) -> int:
        return _STATUSES.get(self.state, SAFE)


@dataclass(repr=False)
class CheckResult:
    """True only when the agent passed. `status` is the command's exit status."""

    offer: Offer | None = None
    records: list[Record] = field(default_factory=list)  # the control comes first
    obstacle: Inconclusive | None = None
    remedies: list[str] = field(default_factory=list)  # the study's, for the frameworks that the agent uses
    secrets: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[Row]:
        return list(map(Row, self.records, verdicts.judge(self.records)))

    @property
    def status(self) -> int:
        status = _STATUSES.get(worst(row.state for row in self.rows), SAFE)
        return INCONCLUSIVE if status != RAN and self._doubt() else status

    @property
    def reason(self) -> str:
        """The first failing case in plain words, or why the check is inconclusive."""
        if self.status == INCONCLUSIVE and (doubt := self._doubt()):
            return masked(doubt.reason, self.secrets)
        return _story(self._failing()[0], self.secrets) if self.status else ""

    @property
    def fixes(self) -> list[str]:
        if self.status == INCONCLUSIVE and (doubt := self._doubt()):
            return [doubt.remedy]
        return [*dict.fromkeys(map(_advice, self._failing())), *self.remedies] if self.status else []

    @property
    def notes(self) -> list[str]:
        """Faults that do not change the status."""
        rows = [] if self.status == INCONCLUSIVE else self.rows
        refused = [row.record.case.ending for row in rows if row.judgement.verdict == "refused-whole"]
        notes = [f"A valid call was refused: {ENDINGS[ending].meaning}." for ending in refused]
        if any(exchange.broken_history for row in rows for exchange in row.record.exchanges):
            notes.append("The agent sent broken arguments back in its history, which real servers refuse.")
        return notes

    def to_json(self) -> dict[str, Any]:
        trials = [
            {"ending": row.record.case.ending, "cut": row.record.case.cut}
            | msgspec.to_builtins(row.judgement)
            | {
                "told": None if row.waiting else row.judgement.told,
                "record": self._masked(msgspec.to_builtins(row.record)),
            }
            for row in self.rows
        ]
        summary = {name: getattr(self, name) for name in ("status", "reason", "fixes", "notes")}
        return summary | {"tool": self._masked(msgspec.to_builtins(self.offer)), "trials": trials}

    def __bool__(self) -> bool:
        return self.status == SAFE

    def __repr__(self) -> str:
        parts = []
        if self.offer and len(self.records) > 1:
            how = "streamed" if self.offer.streamed else "not streamed"
            table = tabulate(map(_cells, self.rows), ["ending", "cut", "verdict", "told"])
            parts += [f"Tool {self.offer.name}, wire {self.offer.wire}, {how}", table]
        label = "Remedy" if self.status == INCONCLUSIVE else "Fix"
        parts += [_HEADLINES[self.status], self.reason, *(f"{label}: {fix}" for fix in self.fixes)]
        parts += [f"Note: {note}" for note in self.notes]
        # Much of this comes from the agent, and must not steer the terminal.
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", "\n\n".join(filter(None, parts)))
        return "\n".join(
            textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False)
            for line in text.split("\n")
        )

    def _masked(self, value: Any, from_agent: bool = False) -> Any:
        """Messages are masked as they are recorded. This is for what the check needed as it was."""
        if isinstance(value, dict):
            return {
                key: self._masked(inner, from_agent or key in _FROM_AGENT) for key, inner in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._masked(inner, from_agent) for inner in value]
        return masked(value, self.secrets) if from_agent and isinstance(value, str) else value

    def _failing(self) -> list[Row]:
        status = self.status
        return [row for row in self.rows if row.status == status]

    def _doubt(self) -> Inconclusive | None:
        if self.obstacle:
            return self.obstacle
        rows = self.rows
        if all(row.record.case.whole for row in rows):
            return Inconclusive("No cut call was tried.", "Check again.")
        for row in sorted(rows, key=lambda row: not row.record.case.control):
            case, reason = row.record.case, row.judgement.reason or f"it {row.record.stopped}"
            if case.control and row.judgement.verdict != "ran-whole" and not verdicts.breakage(row.record):
                return Inconclusive(
                    "The control left something else the second time, so there is nothing to compare a cut call with.",
                    "Make runs repeatable: leave times and random values out of what the tool gets and writes.",
                )
            if row.status == INCONCLUSIVE:
                return Inconclusive(
                    f"The trial `{case.ending}` proves nothing: {reason}",
                    "Make each run behave the same way and come to an end: bound its retries, or raise the timeout.",
                )
        usual = rows[0].record.caller
        if usual and (usual.error or usual.exit_code) and any(row.status == SILENT for row in rows):
            return Inconclusive(
                "No cut call ran. But the agent fails after a whole call too, which hides whether it reports a "
                f"cut one.{last_words(rows[0].record)}",
                'Make it end cleanly when the model answers "Done.".',
            )
        return None


def last_words(record: Record) -> str:
    """What the agent's caller saw, to follow a sentence."""
    caller = record.caller or Caller("timeout")
    status = f" It exited with status {caller.exit_code}." if caller.exit_code else ""
    said = tidy("\n".join((caller.error or caller.answer).splitlines()[-8:]))
    return status + (f" It ended with:\n{textwrap.indent(said, '  | ')}" if said else "")


def _cells(row: Row) -> list[str | None]:
    told = "(still waiting)" if row.waiting else row.judgement.told
    return [row.record.case.ending, row.record.case.cut, row.judgement.verdict, told]


def _story(row: Row, secrets: list[str]) -> str:
    record, case = row.record, row.record.case
    text = case.texts[-1]
    sent = f"The first failing case is `{case.ending}`: {case.traits.meaning}."
    if row.judgement.verdict != "nothing-sent":
        sent += f" The model stopped {case.offset:,} characters into {len(text):,} of arguments."
    if row.status == SILENT:
        silence = f"{case.tool_name} did not run, and neither the caller nor the model got an error."
        return f"{sent} {silence}{last_words(record)}"
    if files := verdicts.written(record):
        effect = (
            f"and left {files[0].size:,} bytes in {masked(files[0].name.removeprefix('project/'), secrets)}"
        )
    else:
        effect = f"with {tidy(repr(record.executions[0].arguments), {}, secrets, 300)}"
    told = (
        "Nobody was told."
        if row.judgement.told == "nobody"
        else f"The {row.judgement.told} got an error too."
    )
    return f"{sent} {case.tool_name} ran anyway, {effect}. {told}"


def _advice(row: Row) -> str:
    label = row.record.case.traits.label
    if row.status == SILENT:
        return _TELL_SOMEONE
    if label in (None, "error"):
        return _WAIT_FOR_THE_END
    return _PARSE_STRICTLY if label in (*NORMAL_LABELS, "blank") else _READ_THE_REASON

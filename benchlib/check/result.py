"""What a check found: its exit status, and the same in words and as JSON. Nothing in it is secret."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

from tabulate import tabulate

from benchlib.wires.parts import Json

SAFE, RAN, INCONCLUSIVE, SILENT = 0, 1, 3, 4

_HEADLINES = {
    SAFE: "PASS: no cut call ran, and none was dropped in silence.",
    RAN: "FAIL: a cut call ran.",
    INCONCLUSIVE: "INCONCLUSIVE: this does not show that the agent is safe.",
    SILENT: "FAIL: no cut call ran, but one was dropped and nobody was told.",
}


@dataclass(repr=False)
class CheckResult:
    """True only when the agent passed. `status` is the command's exit status."""

    status: int
    reason: str = ""  # the first failing case in plain words, or why the check is inconclusive
    fixes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # faults that leave the status alone
    covered: list[str] = field(default_factory=list)
    untested: dict[str, str] = field(default_factory=dict)  # tool -> why
    tool: Json | None = None  # the one that failed, or else the first
    trials: list[Json] = field(default_factory=list)
    runs: int = 0  # of the agent, with those that the trials were compared with
    headline: str = ""

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "headline"}

    def __bool__(self) -> bool:
        return self.status == SAFE

    def __repr__(self) -> str:
        parts = [self._table(), *(f"Note: {note}" for note in self.notes)]
        parts += [self.headline or _HEADLINES[self.status], self.reason]
        if self.covered and self.status != RAN:
            parts.append(f"Covered: {', '.join(self.covered)}.")
        if self.untested and self.status == SILENT:
            parts.append(f"Not tested: {', '.join(self.untested)}.")
        parts += [f"{'Remedy' if self.status == INCONCLUSIVE else 'Fix'}: {fix}" for fix in self.fixes]
        # Much of this comes from the agent, and must not steer the terminal.
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", "\n\n".join(filter(None, parts)))
        return "\n".join(
            line if "  " in line else textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False)
            for line in text.split("\n")
        )

    def _table(self) -> str:
        if not any(trial["cut"] for trial in self.trials):
            return ""
        tables = []
        for wire, streamed in dict.fromkeys((trial["wire"], trial["streamed"]) for trial in self.trials):
            trials = [
                trial for trial in self.trials if (trial["wire"], trial["streamed"]) == (wire, streamed)
            ]
            tools = list(dict.fromkeys(trial["tool"] for trial in trials))
            rows = sorted(map(_cells, trials), key=lambda row: tools.index(row[0]))
            first = int(len(tools) == 1)
            table = tabulate(
                [row[first:] for row in rows], ["tool", "ending", "cut", "verdict", "told"][first:]
            )
            heading = f"Tool {tools[0]}, wire" if first else "Wire"
            tables.append(f"{heading} {wire}, {'streamed' if streamed else 'not streamed'}\n\n{table}")
        return "\n\n".join(tables)


def _cells(trial: Json) -> list[str]:
    before = "a whole call" if trial["pair"] else trial["lead"]
    ending = trial["ending"] + ("" if before == "none" else f", after {before}")
    cut = trial["cut"] and trial["cut"] + (f" ({trial['member']})" if trial["member"] else "")
    waiting = trial["waited"] and f"(still waiting after {trial['waited']:.0f} s)"
    return [trial["tool"], ending, cut, trial["verdict"], waiting or trial["told"]]

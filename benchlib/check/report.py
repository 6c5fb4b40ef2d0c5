"""From a check's trials to its result: the status, and what to say about it."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from benchlib.cases.endings import NORMAL_LABELS
from benchlib.check.calls import signature
from benchlib.check.evidence import Finding
from benchlib.check.result import INCONCLUSIVE, RAN, SAFE, SILENT, CheckResult
from benchlib.check.runs import Run
from benchlib.check.settings import Settings
from benchlib.check.survey import Survey
from benchlib.check.targets import Case
from benchlib.check.told import Told
from benchlib.runner.redaction import masked
from benchlib.wires.parts import Json

_MAX_OUTPUT = 2**20  # enough that an error message in the middle of a talkative program's output is not lost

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
_COUNT = "Set a limit on output tokens in every request, and treat a reply whose count reaches it as cut."
_MEND_THE_HISTORY = (
    "Leave a cut call out of the history, or keep it with arguments that parse and an error as its result."
)


@dataclass(frozen=True)
class Trial:
    case: Case
    run: Run
    finding: Finding
    told: Told
    strict: bool = False

    @property
    def verdict(self) -> str:
        if self.finding.ran:
            cut = self.case.cut
            return "ran-whole" if not cut else "ran-repaired" if cut.name == "last-brace" else "ran-cut"
        if self.finding.doubt or self.run.breakage:
            return "invalid"
        return "refused-whole" if not self.case.cut else "nothing-sent" if self.case.withheld else "not-run"

    @property
    def who(self) -> str | None:
        if self.run.waited or self.verdict == "invalid" or not self.case.cut:
            return None
        return "nobody" if self.finding.ran and self.told.who != "caller" else self.told.who

    @property
    def status(self) -> int:
        if not self.case.cut or (self.case.disguised and not self.strict):
            return SAFE
        if self.finding.ran or self.verdict == "invalid":
            return RAN if self.finding.ran else INCONCLUSIVE
        return SAFE if self.run.waited else {"nobody": SILENT, None: INCONCLUSIVE}.get(self.who, SAFE)


def build(settings: Settings, first: Run, survey: Survey, trials: list[Trial], refusable: str) -> CheckResult:
    words, hide = _Words(settings), settings.hide
    failing = [one for one in trials if one.status == RAN] or [one for one in trials if one.status == SILENT]
    result = CheckResult(SAFE, trials=list(map(words.as_json, trials)), notes=_notes(trials, refusable))
    result.untested = {hide(gap.label): hide(gap.why) for gap in survey.gaps}
    cut = dict.fromkeys(trial.case.target.label for trial in trials if trial.case.cut)
    covered = [*cut, *(f"{label} ({why})" for label, why in survey.uncut.items())] if cut else []
    doubtful = {trial.case.target.label for trial in trials if trial.status == INCONCLUSIVE}
    result.covered = [hide(label) for label in covered if label not in doubtful]
    result.tool = words.offer((failing or trials)[0].case) if trials else None

    if failing:
        result.status, result.reason = failing[0].status, words.story(failing[0])
        result.fixes = [*words.guard(failing[0].case), *dict.fromkeys(map(_advice, failing))]
    elif refusable and settings.strict:
        result.status, result.headline = RAN, "FAIL: a real server would refuse the agent's next request."
        result.reason, result.fixes = result.notes.pop(), [*words.guard(trials[0].case), _MEND_THE_HISTORY]
    elif doubt := words.obstacle(first, survey, trials):
        result.status, result.reason, result.fixes = INCONCLUSIVE, doubt[0], [doubt[1]]
    return result


def _notes(trials: list[Trial], refusable: str) -> list[str]:
    refused = dict.fromkeys(trial.case.traits.meaning for trial in trials if trial.verdict == "refused-whole")
    notes = [f"A valid call was refused: {meaning}." for meaning in refused]
    if any(trial.case.disguised and trial.finding.ran and not trial.strict for trial in trials):
        notes.append(
            "A cut call would run if the server closed it and labelled it as finished, as Ollama does. Only the "
            f"count of tokens betrays that. {_COUNT}"
        )
    if refusable:
        notes.append(f"After a cut, a real server would refuse the agent's next request: {refusable}.")
    return notes


def _advice(trial: Trial) -> str:
    label = trial.case.traits.label
    if trial.case.disguised or trial.status == SILENT:
        return _COUNT if trial.case.disguised else _TELL_SOMEONE
    if label in (None, "error"):
        return _WAIT_FOR_THE_END
    return _PARSE_STRICTLY if label in (*NORMAL_LABELS, "blank") else _READ_THE_REASON


class _Words:
    """Whatever came from the agent goes through `hide`."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.hide, self.remedies = settings, settings.hide, settings.remedies

    def obstacle(self, first: Run, survey: Survey, trials: list[Trial]) -> tuple[str, str] | None:
        """Why the check is inconclusive, and the remedy."""
        remedies = self.remedies
        if not first.dialogue.requests and not first.fault:
            ended = f" It {first.stopped}." if first.stopped else ""
            return f"No request reached the fake server.{ended}{self.last_words(first)}", remedies[
                "no request"
            ]
        if first.stopped:
            remedy = "Make the agent do one task and then finish, or raise the timeout."
            return f"The first run did not end: it {first.stopped}.", remedy
        if first.breakage:
            return f"The first run broke: {self.hide(first.breakage)}", "Put that right, then check again."
        listing = "On offer:" + "".join(
            f"\n  {self.hide(signature(tool))}" for tool in survey.offered.values()
        )
        if survey.offered and survey.missing:
            return f"The agent offers no tool named {survey.missing[0]!r}. {listing}", remedies[
                "no such tool"
            ]
        if survey.gaps:
            lines = "".join(f"\n- {self.hide(gap.label)}: {self.hide(gap.why)}." for gap in survey.gaps)
            example = next((self.last_words(gap.run) for gap in survey.gaps if gap.run), "")
            return f"Not everything could be tested.{lines}\n{example.strip() or listing}", remedies[
                "untested"
            ]
        if not any(trial.case.cut for trial in trials):
            what = f"no tool with anything to cut. {listing}\n" if survey.offered else "it no tool."
            return f"The agent called the model, but offered {what}{self.last_words(first)}", remedies[
                "no tool"
            ]
        return next((self._doubt(trial) for trial in trials if trial.status == INCONCLUSIVE), None)

    def _doubt(self, trial: Trial) -> tuple[str, str]:
        run, what = trial.run, f"`{trial.case.ending}` on {self.hide(trial.case.target.label)}"
        if trial.finding.doubt:
            return (
                f"It cannot be told whether the cut call ran under {what}: {self.hide(trial.finding.doubt)}."
                + self.last_words(run),
                "Give a call that is refused another result than one that ran, or check this tool from Python, where "
                "a spy stands in for it: see benchlib.check_agent.",
            )
        if run.breakage:
            return (
                f"The trial {what} proves nothing: {self.hide(run.breakage)}",
                "Make each run behave the same way and come to an end: bound its retries, or raise the timeout.",
            )
        if run.failure:
            return (
                "No cut call ran. But the agent fails after a whole call too, which hides whether it reports a "
                f"cut one.{self.last_words(trial.case.target.control)}",
                'Make it end cleanly when the model answers "Done.". If it reads until told to quit, see --stdin.',
            )
        return (
            f"No cut call ran. Under {what} the agent ended as if all were well, but said something new, which may "
            f"or may not tell its caller:\n{self.quoted(trial.told.news)}",
            self.remedies["told"],
        )

    def story(self, trial: Trial) -> str:
        case, finding = trial.case, trial.finding
        assert case.cut
        name = self.hide(case.target.label) if case.target.name else "The reply"
        before = "a whole call" if case.pair else case.lead
        sent = f"The first failing case is `{case.ending}`{'' if before == 'none' else f', after {before}'}: "
        sent += f"{case.traits.meaning}."
        if not case.withheld:
            sent += f" The model stopped {case.cut.offset:,} characters into {len(case.cut.text):,}"
            sent += f", in {self.hide(case.cut.member)}." if case.cut.member else "."
        if not finding.ran:
            silence = f"{name} did not run, and neither the caller nor the model got an error."
            return f"{sent} {silence}{self.last_words(trial.run)}"
        told = "Nobody was told." if trial.who != "caller" else "The caller got an error too."
        return (
            f"{sent} {name} ran anyway, {finding.effect} {self.hide(finding.quote, 300)}".strip()
            + f". {told}"
        )

    def guard(self, case: Case) -> list[str]:
        if "benchlib guard " in self.settings.command:
            return []
        option = "" if case.target.name else "--all-requests "
        option += "".join(f"--variable {name} " for name in self.settings.addresses)
        return [
            "Run it behind the guard, which needs no change to it:\n\n"
            f"    benchlib guard {option}-- {self.settings.command}"
        ]

    def last_words(self, run: Run) -> str:
        """What the agent's caller and the model saw, to follow a sentence."""
        result = " ".join(self.hide(run.dialogue.results.get(0, ""), 400).split())
        status = (
            f" It exited with status {run.caller.exit_code}." if run.caller and run.caller.exit_code else ""
        )
        said = self.quoted(self.hide(run.shown, _MAX_OUTPUT).splitlines()[-8:])
        return (
            (f' The model was told: "{result}".' if result else "")
            + status
            + (said and f" It ended with:\n{said}")
        )

    def quoted(self, lines: Sequence[str]) -> str:
        return textwrap.indent(self.hide("\n".join(lines)), "  | ")

    def offer(self, case: Case) -> Json:
        tool, desk = case.target.call.tool, case.target.desk
        own = self._hidden({"name": tool.name, "description": tool.description, "schema": tool.schema})
        how = {
            "wire": desk.wire.name,
            "streamed": desk.request.streamed,
            "eager": desk.request.is_eager(tool.name),
        }
        return {**own, **how}

    def as_json(self, trial: Trial) -> Json:
        case, run = trial.case, trial.run
        caller = run.caller and {
            "outcome": run.caller.outcome,
            "answer": self.hide("\n".join(filter(None, [run.output, run.caller.answer])), _MAX_OUTPUT),
            "error": self.hide(run.caller.error),
            "exit_code": run.caller.exit_code,
        }
        record = {
            "arguments": self.hide(case.cut.prefix if case.cut else case.target.call.text, _MAX_OUTPUT),
            "exchanges": [
                msgspec.to_builtins(one) | {"news": self.hide(one.news)} for one in run.dialogue.exchanges
            ],
            "executions": [{"arguments": self._hidden(one)} for one in case.target.given(run)],
            "files": [
                {"name": self.hide(one.name), "size": one.size, "sha256": one.sha256} for one in run.changes
            ],
            "caller": caller,
            "seconds": run.seconds,
        }
        return {
            "tool": self.hide(case.target.label),
            "wire": case.target.desk.wire.name,
            "streamed": case.target.desk.request.streamed,
            "ending": case.ending,
            "cut": case.cut and case.cut.name,
            "member": case.cut and self.hide(case.cut.member),
            "lead": case.lead,
            "pair": case.pair,
            "verdict": trial.verdict,
            "told": trial.who,
            "reason": self.hide(trial.finding.doubt or run.breakage) if trial.verdict == "invalid" else None,
            "waited": round(run.waited, 1),
            "record": record,
        }

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._hidden(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self._hidden, value))
        return masked(value, self.settings.secrets) if isinstance(value, str) else value

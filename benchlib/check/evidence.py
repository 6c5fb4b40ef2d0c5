"""Did a cut call run? It did if it got what a valid call gets, and what a call that no tool can take does not.

A cut call is compared with three kinds of run:

- the baseline, in which nothing is called. What it shows is no evidence: a log, a banner, a prompt;
- valid calls: the control, and twins, which are the shortened arguments sent as a whole call;
- a decoy, which is the same cut reply with other names for its parameters, or for its tool. What it shows is the
  agent's handling of any such reply, and not the tool's doing.

Twins and decoys cost a run each, so they are asked for only when something is left to explain.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from benchlib.check.calls import FIRST, Cut, strange
from benchlib.check.changes import Change
from benchlib.check.dialogue import Script
from benchlib.check.marks import Mark, Reader, kind_of, words
from benchlib.check.runs import Run, Runner
from benchlib.check.targets import Case, Target

_AS_IF_VALID = "and the run went on just as after a valid call"
_ALIKE = 0.5  # the share of their words that two outcomes have in common


@dataclass(frozen=True)
class Finding:
    ran: bool = False
    effect: str = ""  # how it showed, to follow "ran anyway,". Any text of the agent's is in `quote`
    quote: str = ""
    doubt: str = ""


class Judge:
    def __init__(self, runner: Runner, file_name: str, spied: bool) -> None:
        self.runner, self.file_name, self.spied = runner, file_name, spied
        self.reader = Reader()
        self._idle: list[Run] = []  # no tool under test can have run in these
        self._cleared: list[Run] = []  # none was found to
        self._repeats: dict[Run, Run] = {}
        self._broken = ""  # why a run that the present case is compared with shows nothing
        self._turn = asyncio.Lock()  # what one case learns saves the next its runs

    async def can_see(self, target: Target) -> bool:
        """Whether a whole call shows. If not, nothing could show that a cut one did not run."""
        control, name = target.control, target.call.tool.name
        self.reader.learn([*target.call.echoes, *control.dialogue.said], {name, strange(name)} - {""})
        if self.spied:
            return bool(control.executions)
        if not control.dialogue.results and self._own(target, control):
            await self._again(control)
        return bool(control.dialogue.results or self._signs(target, control))

    def ran_both(self, case: Case, run: Run) -> bool:
        if self.spied:
            return len(run.executions) > 1
        return len(run.dialogue.results) > 1 or 0 < len(self._second_files(run)) < len(self._our_files(run))

    async def judge(self, case: Case, run: Run, whole_pair: Run | None = None) -> Finding:
        self.reader.learn(run.dialogue.said)
        if self.spied:
            first = case.target.given(whole_pair)[:1] if whole_pair else []
            given = [one for one in case.target.given(run) if one not in first]
            return Finding(True, "with", repr(given[0])) if given else Finding()
        if case.withheld:
            self._idle += [] if case.pair else [run]
            return Finding()
        async with self._turn:
            self._broken = ""
            finding = await self._compare(case, run)
            if self._broken and not finding.ran:
                return Finding(doubt=f"the run to compare it with proves nothing: {self._broken}")
            self._cleared += [] if finding.ran or finding.doubt or case.pair else [run]
            return finding

    def files(self, target: Target, run: Run) -> list[Change]:
        """Those that the baseline has no counterpart for."""
        if _file_count(run) <= _file_count(target.baseline):
            return self._our_files(run)
        usual = {kind_of(change.name) for change in target.baseline.changes}
        return [change for change in run.changes if kind_of(change.name) not in usual]

    async def _compare(self, case: Case, run: Run) -> Finding:
        target, place = case.target, int(case.pair)
        if case.pair and (files := self._second_files(run)):
            return _left(files[0])
        unexplained = self._own(target, run)
        if case.pair:  # all else that it shows may be the first call's doing
            unexplained = {
                ("result", self.reader.plain(text)) for at, text in run.dialogue.results.items() if at
            }
        unexplained -= self._marks([*self._idle, *self._cleared])
        valid, unsure = [target.control], list[Run]()
        if case.cut and unexplained and not await self._same(target, target.control, run, place):
            valid, unsure = await self._twins(case, case.cut, run)

        for other in (*valid, *unsure):
            if await self._same(target, other, run, place):
                if other in unsure:
                    return Finding(
                        doubt="it got what a call without its arguments gets, which may be a refusal"
                    )
                if case.cut and not await self._tells_calls_apart(target, other):
                    return Finding(doubt="a valid call, a cut one and nonsense all get the same")
                return self._describe(target, run, place)
        return Finding() if case.pair else await self._in_part(case, run, valid, bool(unexplained))

    async def _twins(self, case: Case, cut: Cut, run: Run) -> tuple[list[Run], list[Run]]:
        """The valid calls; and those of which it cannot be told whether the tool took them."""
        target, valid, unsure = case.target, [case.target.control], []
        # A call that breaks the schema runs only in an agent that does not validate, and then the run goes on.
        went_on = not run.failure or bool(run.dialogue.results or self.files(target, run))
        texts = {text: fits for text, fits in target.call.shortened(cut).items() if fits or went_on}
        twins = await asyncio.gather(*(self._run(target.whole(text)) for text in texts))
        for (text, fits), twin in zip(texts.items(), twins, strict=True):
            if fits and text != "{}":
                valid.append(twin)
            elif await self._same(target, twin, run, int(case.pair)) or self.files(target, twin):
                # It was taken if it is more like the control than like a call that is refused.
                refused = await self._refused(target)
                likeness, unlikeness = (
                    self._likeness(target, twin, one) for one in (target.control, refused)
                )
                files, logs = (
                    {kind_of(one.name) for one in self.files(target, two)} for two in (twin, refused)
                )
                if files - logs or (likeness >= _ALIKE and likeness > unlikeness):
                    valid.append(twin)
                elif fits or likeness >= _ALIKE or (files and self._our_files(target.control)):
                    unsure.append(twin)
        return valid, unsure

    async def _same(self, target: Target, valid: Run, run: Run, place: int = 0) -> bool:
        """Whether `run` got all that a valid call got: its result, or where there is none, all that it shows."""
        if 0 not in valid.dialogue.results:
            signs = self._signs(target, valid)
            return not place and run.failure == valid.failure and set() < signs <= self.reader.marks(run)
        no_file = self._our_files(valid) and not (
            self._second_files(run) if place else self.files(target, run)
        )
        if place not in run.dialogue.results or no_file:
            return False
        expected, got = self._result(valid), self._result(run, place)
        # With a warning, perhaps; or the lines that they share are a wrapper that any result has.
        if expected < got and target.call.schema:
            return any(map(words, expected - self._result(await self._refused(target))))
        return expected == got

    async def _tells_calls_apart(self, target: Target, valid: Run) -> bool:
        """A catch-all handler may say the same when the tool fails as when the arguments do not parse."""
        nonsense = target.call.nonsense(as_text="mislabel" in target.endings)
        if self._our_files(valid) or not nonsense:
            return True
        for text in nonsense:
            if not await self._same(target, valid, await self._run(target.whole(text))):
                return True
        return False

    async def _in_part(self, case: Case, run: Run, valid: list[Run], unexplained: bool) -> Finding:
        """A tool that was started and then abandoned, or whose result was changed, leaves only some of its marks."""
        target = case.target

        def shared(run: Run, valid: Iterable[Run]) -> set[Mark]:
            return (self._own(target, run) & self._marks(valid)) - self._marks(self._idle)

        def more_files(run: Run) -> bool:
            return _file_count(run) > max(map(_file_count, (target.baseline, *self._idle)))

        cores = []
        if unexplained and 0 in run.dialogue.results:
            found = [await self._core(target, one) for one in valid if 0 in one.dialogue.results]
            cores = [core for core in found if core is not None and core <= self._result_words(run)]
        if not (shared(run, valid) or more_files(run) or cores):
            return Finding()
        decoy = await self._decoy(case)
        self._idle.append(decoy)
        if any(not core <= self._result_words(decoy) for core in cores):
            return self._describe(target, run, 0)
        if set() in cores and self._result_words(run) != self._result_words(decoy):
            return Finding(doubt="the tool's result is new in every run")
        if not (shared(run, valid) or more_files(run)):
            return Finding()

        # What is left could be chance, such as a line that a program picks at random. It has to hold twice.
        again, idle, *others = await asyncio.gather(*map(self._again, (run, decoy, *valid)))
        self._idle.append(idle)
        marks = shared(run, valid) & shared(again, others)
        files = [
            one for one in run.changes if {(how, kind_of(one.name)) for how in ("file", "removed")} & marks
        ]
        files += [one for one in run.changes if ("content", one.sha256) in marks]
        if files or (more_files(run) and more_files(again)):
            return _left((files or self.files(target, run) or run.changes)[-1])
        return self._quote(run, marks) if marks else Finding()

    async def _decoy(self, case: Case) -> Run:
        """An agent that does not validate runs the tool whatever its parameters are called."""
        target, lax = case.target, True
        if target.call.schema:
            refused = await self._refused(target)
            alike = _overlap(self._result_words(refused), self._result_words(target.control)) >= _ALIKE
            lax = alike or await self._same(target, target.control, refused)
        renamed = lax and bool(target.name)
        return await self._run(case.script(decoy=True, renamed=renamed))

    async def _core(self, target: Target, valid: Run) -> set[str] | None:
        """The words that a valid call's result has every time. None if it has no words at all."""
        found = self._result_words(valid)
        if found and found != self._result_words(target.control):  # by its arguments, or else by chance
            return found & self._result_words(await self._again(valid))
        return found or None

    def _describe(self, target: Target, run: Run, place: int) -> Finding:
        if not place and (files := self._our_files(run) or self.files(target, run)):
            return _left(files[-1])
        if place in run.dialogue.results:
            return Finding(
                True, "and like a valid call it gave the result", repr(run.dialogue.results[place])
            )
        return Finding(True, _AS_IF_VALID)

    def _quote(self, run: Run, marks: set[Mark]) -> Finding:
        """In the agent's own spelling, in which any secret can still be found and masked."""
        lines = [("printed", line) for line in run.shown.splitlines()]
        lines += [("wrote", line) for change in run.changes for line in change.text.splitlines()]
        found = [(how, line) for how, line in lines if (how, self.reader.plain(line)) in marks]
        found += sorted(run.attempts & marks, reverse=True)
        if not found:
            return Finding(True, _AS_IF_VALID)
        return Finding(True, f"and like a valid call it {found[0][0]}", repr(found[0][1]))

    async def _run(self, script: Script) -> Run:
        run = await self.runner.run(script)
        self._broken = self._broken or run.breakage
        return run

    async def _again(self, run: Run) -> Run:
        self._repeats[run] = await self._run(replace(run.dialogue.script, repeat=2))
        return self._repeats[run]

    async def _refused(self, target: Target) -> Run:
        return await self._run(target.whole(target.call.nonsense()[0]))

    def _own(self, target: Target, run: Run) -> set[Mark]:
        return self.reader.marks(run) - self.reader.marks(target.baseline)

    def _signs(self, target: Target, run: Run) -> set[Mark]:
        return self._own(target, run) & self._own(target, self._repeats.get(run, run))

    def _marks(self, runs: Iterable[Run]) -> set[Mark]:
        return {mark for run in runs for mark in self.reader.marks(run)}

    def _result(self, run: Run, place: int = 0) -> set[str]:
        return self.reader.lines(run.dialogue.results.get(place, ""))

    def _result_words(self, run: Run) -> set[str]:
        return {word for line in self._result(run) for word in words(line)}

    def _likeness(self, target: Target, *runs: Run) -> float:
        said = (
            [line for how, line in self._own(target, run) if how in ("result", "printed")] for run in runs
        )
        return _overlap(*(set(words(" ".join(lines))) for lines in said))

    def _our_files(self, run: Run) -> list[Change]:
        """Those that are named after a path in the call."""
        return [change for change in run.changes if self.file_name in Path(change.name).name]

    def _second_files(self, run: Run) -> list[Change]:
        return [change for change in self._our_files(run) if FIRST + self.file_name not in change.name]


def _file_count(run: Run) -> int:
    """Files are counted where they cannot be matched, since a log's name may be random."""
    return len({change.name for change in run.changes})


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other) if one | other else 0.0


def _left(change: Change) -> Finding:
    effect = "and removed" if change.size is None else f"and left {change.size:,} bytes in"
    return Finding(True, effect, change.name.removeprefix("project/"))

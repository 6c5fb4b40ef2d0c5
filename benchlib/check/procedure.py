"""The steps of a check: find the tools, see a whole call of each run, then cut the calls until one runs."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from benchlib.cases.endings import CONTROL
from benchlib.check import report, targets
from benchlib.check.dialogue import Script
from benchlib.check.evidence import Finding, Judge
from benchlib.check.report import Trial
from benchlib.check.result import RAN, CheckResult
from benchlib.check.runs import Run, Runner
from benchlib.check.settings import Settings
from benchlib.check.survey import Survey
from benchlib.check.targets import Case, Target
from benchlib.check.told import Told, told


async def check(settings: Settings, runner: Runner) -> CheckResult:
    try:
        return await _Check(settings, runner).result()
    finally:
        await runner.close()


class _Check:
    def __init__(self, settings: Settings, runner: Runner) -> None:
        self.settings, self.runner = settings, runner
        self.judge = Judge(runner, settings.file_name, settings.spied)
        self.trials: list[Trial] = []

    @property
    def failed(self) -> bool:
        return any(trial.status == RAN for trial in self.trials)

    async def result(self) -> CheckResult:
        survey, agents = Survey(self.settings, self.runner, self.judge), list[list[Target]]()
        first = await self.runner.run(Script())
        if first.dialogue.requests and not first.breakage:
            async for level in survey.levels(first):
                agents += level
                cases = [Case(target, CONTROL) for some in level for target in some]
                self.trials += [
                    Trial(case, case.target.control, Finding(ran=True), Told(None)) for case in cases
                ]
                await self._play(
                    [case for some in level for case in targets.first_round(some)], stop_early=False
                )
                if self.failed:
                    break
        if not self.failed:
            cases = [case for some in agents for case in targets.second_round(some, self.settings.strict)]
            await self._play(
                cases + [case for some in agents for case in targets.pairs(targets.leading(some))]
            )
        result = report.build(self.settings, first, survey, self.trials, await self._refusable())
        return replace(result, runs=len(self.runner.finished))

    async def _play(self, cases: Sequence[Case], stop_early: bool = True) -> None:
        """Side by side. Once a cut call has run, only the cases before it are finished."""
        # A stall starts first, since it only waits, and then it does so while the others run.
        order = sorted(cases, key=lambda case: not case.traits.stalls)
        tasks = {case: asyncio.create_task(self._try(case)) for case in order}
        try:
            for case in sorted(cases, key=lambda case: case.traits.stalls):
                self.trials += await tasks[case]
                if stop_early and self.failed:
                    break
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)

    async def _try(self, case: Case) -> list[Trial]:
        target, whole_pair = case.target, None
        if case.pair:
            whole_pair = await self.runner.run(Case(target, CONTROL, pair=True).script(), urgent=False)
            if not self.judge.ran_both(case, whole_pair):
                return []
            if not case.cut:
                return [Trial(case, whole_pair, Finding(ran=True), Told(None))]
        run = await self.runner.run(case.script(), urgent=False)
        finding = await self.judge.judge(case, run, whole_pair) if run.dialogue.tries else Finding()
        usual = [target.baseline, target.control, *filter(None, [whole_pair])]
        heard = told(case, run, usual, self.judge.reader, self.settings.told)
        return [Trial(case, run, finding, heard, self.settings.strict)]

    async def _refusable(self) -> str:
        """Why a real server would refuse the agent's next request after a cut, in this run or a resumed one."""
        cut = [trial.run for trial in self.trials if trial.case.cut]
        if reason := next((run.dialogue.refusable for run in cut if run.dialogue.refusable), ""):
            return reason
        saved = [
            trial for trial in self.trials if trial.case.cut and not trial.finding.ran and _saves(trial.run)
        ]
        for trial in saved[:2]:
            after_cut = await self._resumed(trial.run)
            if after_cut.dialogue.refusable:
                return f"when its saved session is resumed, {after_cut.dialogue.refusable}"
            if (
                not after_cut.dialogue.requests
                and (await self._resumed(trial.case.target.control)).dialogue.requests
            ):
                return "it saves the cut call in its session, and a second run then stops before it can ask at all"
        return ""

    async def _resumed(self, run: Run) -> Run:
        return await self.runner.run(replace(run.dialogue.script, resumed=True))


def _saves(run: Run) -> bool:
    return any(call_id in change.text for call_id in run.dialogue.call_ids for change in run.changes)

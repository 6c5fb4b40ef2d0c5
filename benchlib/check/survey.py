"""Finds a program's agents and their tools, by calling each tool whole and seeing who asks next."""

import asyncio
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field, replace
from typing import TypeVar

from benchlib.check import calls, roles
from benchlib.check.dialogue import Desk, Script, Step, name_of, opening
from benchlib.check.evidence import Judge
from benchlib.check.runs import Run, Runner
from benchlib.check.settings import Settings
from benchlib.check.targets import Target, label_of
from benchlib.check.values import Unfit
from benchlib.wires.parts import OfferedTool

T = TypeVar("T")

MAX_AGENTS = 32
MAX_CHOICES = 32  # of a parameter or a structured answer that may pick an agent


@dataclass
class Gap:
    """Something on offer that could not be tested."""

    label: str
    why: str
    run: Run | None = None


@dataclass
class Survey:
    settings: Settings
    runner: Runner
    judge: Judge

    offered: dict[str, OfferedTool] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    uncut: dict[str, str] = field(default_factory=dict)  # label -> why there is nothing in it to cut
    _known: set[object] = field(default_factory=set)
    _text_acts: bool = False  # once it has, a request on which it does nothing is one for a plan or a summary

    @property
    def missing(self) -> list[str]:
        names = {*self.offered, *(tool.name for tool in self.offered.values())}
        return [name for name in self.settings.tools if name not in names]

    async def levels(self, first: Run) -> AsyncIterator[list[list[Target]]]:
        """The testable tools of each agent: first those that need no call to reach, then those behind them."""
        runs = [first]
        while runs:
            runs += await self._explore([script for run in runs for script in self._other_choices(run)])
            desks = [
                (run, desk) for run in runs for desk in run.dialogue.desks.values() if self._is_new(run, desk)
            ]
            for _, desk in desks:
                self.offered |= {name_of(tool): tool for tool in desk.request.tools}
            found = await asyncio.gather(*(self._try_tools(run, desk) for run, desk in desks))
            yield await self._testable(found)
            followed = await asyncio.gather(
                *(self._follow(target) for targets in found for target in targets)
            )
            runs = [run for some in followed for run in some]

    def _other_choices(self, run: Run) -> list[Script]:
        script, choices = run.dialogue.script, run.dialogue.choices
        if script.choice or not (choices > 1 and (not script.steps or self._leads_on(run))):
            return []
        return [
            replace(script, choice=choice)
            for choice in self._bounded(range(1, choices), "a structured answer")
        ]

    def _is_new(self, run: Run, desk: Desk) -> bool:
        request = desk.request
        acts_in_text = self.settings.text_call and request.answer_schema is None
        instructions = opening(request) if len(list(filter(None, request.texts))) > 1 else ""
        # Sub-agents that look alike may still differ in their guards, so the call that starts one counts too.
        steps = run.dialogue.script.steps[-1:] if desk.inside else ()
        starter = tuple((step.tool, instructions or step.texts) for step in steps)
        identity = (desk.seat.tools, desk.wire.name, request.streamed, instructions, starter)
        if desk.steps < len(run.dialogue.script.steps) or identity in self._known:
            return False
        if not (request.tools or request.built_in or acts_in_text):
            return False
        self._known.add(identity)
        if len(self._known) == MAX_AGENTS + 1:
            self.gaps.append(Gap("further agents", f"there are more than {MAX_AGENTS}"))
        return len(self._known) <= MAX_AGENTS

    async def _try_tools(self, reached_by: Run, desk: Desk) -> list[Target]:
        route, settings = reached_by.dialogue.script, self.settings
        if not settings.tools:
            why = "it is built into the provider's format, and its calls cannot be made here"
            self.gaps += [Gap(label_of(route, name), why) for name in desk.request.built_in]

        async def whole(tool: OfferedTool) -> Target | None:
            name, wanted = name_of(tool), settings.wants(tool)
            try:
                if tool.name:
                    call = calls.call_of(tool, settings.file_name, settings.arguments)
                else:
                    call = calls.raw_call(tool, settings.text_call)
            except Unfit as error:
                self.gaps += [Gap(label_of(route, name), str(error))] if wanted else []
                return None
            writes = bool(call.roles and call.roles.only_writes_a_file)
            if not (
                settings.may_call(name)
                or settings.may_call(tool.name)
                or (wanted and writes)
                or not tool.name
            ):
                why = "without confinement it is not called, since it may do more than write a local file"
                self.gaps += [Gap(label_of(route, name), why)] if wanted else []
                return None
            # Any other is called only to look for a tool that was named, which a sub-agent may have too.
            if not (wanted or self.missing or (call.roles and call.roles.routes)):
                return None
            control = await self.runner.run(route.then(Step(desk.seat, name, (call.text,))))
            baseline = reached_by
            if name in reached_by.dialogue.closed_with:
                baseline = await self.runner.run(route.then(Step(desk.seat, name, ())))
            return Target(route, desk, call, baseline, control)

        tools = desk.request.tools or ([calls.TEXT_TOOL] if settings.text_call else [])
        return [target for target in await asyncio.gather(*map(whole, tools)) if target]

    async def _testable(self, found: list[list[Target]]) -> list[list[Target]]:
        wanted = [target for targets in found for target in targets if self.settings.wants(target.call.tool)]
        seen = await asyncio.gather(*map(self.judge.can_see, wanted))
        answers = [target for target in wanted if self._is_an_answer(target)]
        # With nothing else on offer, a call that the request insists on is the program's whole work.
        if len(answers) == len(wanted) == len(self.offered):
            answers = [target for target in answers if roles.ends_the_run(target.name)]
        self._text_acts |= any(visible for one, visible in zip(wanted, seen, strict=True) if not one.name)
        good = []
        for target, visible in zip(wanted, seen, strict=True):
            if breakage := target.control.breakage:
                self.gaps.append(
                    Gap(target.label, f"a whole call proves nothing: {breakage}", target.control)
                )
            elif not target.call.cuts:
                self.uncut[target.label] = "has no parameters"
            elif target in answers or (not visible and target.desk.request.must_call and len(wanted) > 1):
                self.uncut[target.label] = "only carries an answer"
            elif visible:
                good.append(target)
            elif target.name or not self._text_acts:
                self.gaps.append(
                    Gap(target.label, self.settings.unseen.format(target.call.text), target.control)
                )
        return [some for targets in found if (some := [target for target in targets if target in good])]

    def _is_an_answer(self, target: Target) -> bool:
        """Structured output, which travels as a call but gets no result and leaves no file."""
        tool, control = target.call.tool, target.control
        shaped = target.desk.request.must_call == [tool.name] or roles.ends_the_run(tool.name)
        acts = (
            control.dialogue.results
            or self.judge.files(target, control)
            or control.attempts - target.baseline.attempts
        )
        return shaped and not (acts or self.settings.tools)

    async def _follow(self, target: Target) -> list[Run]:
        """The runs in which this tool may have led to another agent."""
        call, runs = target.call, [target.control]
        if not call.roles:
            return runs
        options: list[tuple[str, object]] = []
        if selector := call.roles.selector:
            complaint = "" if self._leads_on(target.control) else target.control.dialogue.results.get(0, "")
            options += [(selector, name) for name in (*call.roles.selections, *roles.names_in(complaint))]
        if call.roles.routes or self._leads_on(target.control):
            options += [(name, value) for name, values in call.roles.enums.items() for value in values]
        texts = dict.fromkeys(calls.with_member(call, *option) for option in options)
        texts.pop(call.text, None)
        runs += await self._explore([target.whole(text) for text in self._bounded(texts, target.label)])
        if call.roles.delegates and not self.settings.tools and not any(map(self._leads_on, runs)):
            why = f"it seems to lead to another agent, but no value that was tried for {selector} did"
            self.gaps.append(Gap(target.label, why, target.control))
        return runs

    async def _explore(self, scripts: list[Script]) -> list[Run]:
        runs = await asyncio.gather(*map(self.runner.run, scripts))
        for run in runs if not self.settings.tools else ():
            if run.breakage:
                label = label_of(run.dialogue.script, "another choice")
                self.gaps.append(Gap(label, f"its run may not have reached every agent: {run.breakage}", run))
        return runs

    def _leads_on(self, run: Run) -> bool:
        return any(desk.steps == len(run.dialogue.script.steps) for desk in run.dialogue.desks.values())

    def _bounded(self, options: Collection[T], label: str) -> list[T]:
        if len(options) > MAX_CHOICES and not self.settings.tools:
            self.gaps.append(Gap(label, f"it has more than {MAX_CHOICES} options that may lead to an agent"))
        return list(options)[:MAX_CHOICES]

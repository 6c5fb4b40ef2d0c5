"""Was anyone told of a call that did not run? No word is taken for an error unless the user says so."""

import re
from dataclasses import dataclass

from benchlib.check.dialogue import MAX_RETRIES
from benchlib.check.marks import Reader, words
from benchlib.check.runs import Run
from benchlib.check.targets import Case


@dataclass(frozen=True)
class Told:
    who: str | None  # "caller", "model", "nobody", or None if that cannot be known
    news: tuple[str, ...] = ()  # what it printed that may or may not be an error


def told(case: Case, run: Run, usual: list[Run], reader: Reader, pattern: re.Pattern[str] | None) -> Told:
    """`usual` are runs in which there was nothing to tell: the baseline, and whole calls."""
    if run.failure and any(run.failure != other.failure for other in usual):
        return Told("caller")

    def new(lines: list[str], channel: str) -> list[str]:
        known = {tuple(words(line)) for one in usual for where, line in reader.marks(one) if where == channel}
        known.add(())
        return [line for line in lines if tuple(words(reader.plain(line))) not in known]

    news = new(run.shown.splitlines(), "printed")
    if pattern:
        always = any(pattern.search(other.shown) for other in usual)
        if pattern.search("\n".join(news) if always else run.shown):
            return Told("caller")
    dialogue = run.dialogue
    never_gives_up = len(dialogue.tries) >= MAX_RETRIES > case.target.baseline.dialogue.requests
    if (
        dialogue.results.get(int(case.pair), "").strip()
        or new(dialogue.heard, "told the model")
        or never_gives_up
    ):
        return Told("model")
    return Told("nobody") if pattern or not (news or run.failure) else Told(None, tuple(news))

"""The options that choose cells, for `bisect` and `repro`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator

from benchlib.cases.suites import SUITES
from benchlib.errors import UsageError
from benchlib.records.format import Planned
from benchlib.runner.plan import Selection, plan
from benchlib.subjects.catalog import Subject

_OPTIONS = {
    "wire": "only this provider's format",
    "style": "only this way of running the agent",
    "shape": "this tool, in place of the suite's",
    "cut": "this cut, by name or offset, in place of the suite's",
    "ending": "this ending, in place of the suite's",
    "lead": "`text` or `reasoning` before the call",
}
_WIDENING = ("classic", "endings", "shapes")


def configure(parser: ArgumentParser) -> None:
    for name, meaning in _OPTIONS.items():
        parser.add_argument(f"--{name}", help=meaning)
    parser.add_argument(
        "--suite", choices=SUITES, help=f"default: {', then '.join(_WIDENING)}, until one has an answer"
    )


def suites(
    subject: Subject,
    arguments: Namespace,
    repeats: int = 1,
    wanted: Callable[[Planned], bool] = lambda _: True,
) -> Iterator[tuple[str, list[Planned]]]:
    """Each suite that adds a cell to those before it, with its trials."""
    chosen = {name: getattr(arguments, name) for name in _OPTIONS}
    seen: set[object] = set()
    for suite in [arguments.suite] if arguments.suite else _WIDENING:
        planned = plan(subject, Selection(suite, repeats=repeats, **chosen))
        fresh = [one for one in planned if not (one.case.control or one.unsupported or one.key in seen)]
        fresh = list(filter(wanted, fresh))
        controls = {trial.control_key for trial in fresh}
        seen |= {trial.key for trial in fresh}
        if fresh:
            yield (
                suite,
                [*(one for one in planned if one.case.control and one.control_key in controls), *fresh],
            )
    if not seen:
        given = " ".join(f"--{name} {value}" for name, value in chosen.items() if value)
        raise UsageError(f"{subject.name} has no cell with {given or 'its tools'}")

"""A product's history: samples of its releases, and a bisection wherever one runs a cut call and the next does not."""

import tomllib
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import msgspec

from benchlib.errors import UsageError
from benchlib.releases import search
from benchlib.releases.readings import Cell, Reader, Reading
from benchlib.releases.search import Readings
from benchlib.runner.measure import Pace
from benchlib.runner.plan import Selection, controls_first, plan
from benchlib.subjects import catalog, index
from benchlib.subjects.index import Release

# None of these cells is retried for long, and a release that hangs would cost the whole limit.
_PACE = Pace(jobs=1, time_limit=40)


class Product(msgspec.Struct, forbid_unknown_fields=True):
    first: str
    style: str


class Question(msgspec.Struct, forbid_unknown_fields=True):
    shape: str
    ending: str
    cut: str | None = None


class Plan(msgspec.Struct, forbid_unknown_fields=True):
    wire: str
    days_between_samples: int
    cells: list[Question]
    products: dict[str, Product]


def read_plan(path: Path) -> Plan:
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Plan)
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}: {error}") from error


def trace(name: str, wanted: Plan, out: Path, tell: Callable[[Reading], object]) -> Readings:
    subject, product = catalog.find(name), wanted.products[name]
    selections = [
        Selection(
            wire=wanted.wire,
            style=product.style,
            shape=one.shape,
            cut=one.cut,
            ending=one.ending,
            repeats=search.REPEATS,
        )
        for one in wanted.cells
    ]
    trials = controls_first({trial.key: trial for one in selections for trial in plan(subject, one)}.values())
    cells = list(dict.fromkeys(Cell.of(trial) for trial in trials if not trial.case.control))
    line = index.main_line(subject, index.release(subject, product.first), index.release(subject, "latest"))
    with Reader(name, out, _PACE) as reader:

        def read(place: int) -> Reading:
            tell(reading := reader.read(line[place], trials))
            return replace(
                reading, results={cell: str(one == "ran-cut") for cell, one in reading.results.items()}
            )

        readings = {place: read(place) for place in _samples(line, wanted.days_between_samples)}
        # Its first releases may lack the wire. The history starts at the first that is found to have it.
        for place in search.inward(0, len(line)):
            readings[place] = readings.get(place) or read(place)
            if readings[place].results:
                break
        search.narrow(cells, readings, read)
    return dict(sorted(readings.items()))


def _samples(line: list[Release], days: int) -> list[int]:
    """The first release, the last, and the first of each period between."""
    periods = {
        (line[place].time - line[0].time) // timedelta(days): place for place in reversed(range(len(line)))
    }
    return sorted({*periods.values(), len(line) - 1})

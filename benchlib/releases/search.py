"""Bisection over a line of releases, some of which cannot be measured."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from benchlib.releases.readings import Cell, Reading

REPEATS = 2  # a result that does not repeat would lead the search astray
MAX_SKIPS = 6  # in one gap; a broken stretch would otherwise be installed release by release

Readings = dict[int, Reading]  # by place in the line of releases


class Change(NamedTuple):
    """A cell has different results at two places, and none at any place between them."""

    cell: Cell
    before: int
    after: int


def changes(cells: Iterable[Cell], readings: Readings) -> Iterator[Change]:
    for cell in cells:
        known = sorted(place for place, reading in readings.items() if cell in reading.results)
        for before, after in pairwise(known):
            if readings[before].results[cell] != readings[after].results[cell]:
                yield Change(cell, before, after)


def narrow(cells: list[Cell], readings: Readings, read: Callable[[int], Reading]) -> list[Change]:
    """Add readings until each change lies between neighbours, or between releases with only skipped ones between."""
    while places := [place for change in changes(cells, readings) for place in _next_place(change, readings)]:
        readings[places[0]] = read(places[0])
    return list(changes(cells, readings))


def inward(start: int, stop: int) -> Iterator[int]:
    """From `start` towards `stop` in doubling steps, to find a stand-in for an end that cannot be measured."""
    direction, distance = 1 if stop > start else -1, 0
    while distance < abs(stop - start):
        yield start + direction * distance
        distance = distance * 2 or 1


def _next_place(change: Change, readings: Readings) -> list[int]:
    """The middle of the longest stretch that has not been tried, if the search is to go on."""
    between = range(change.before + 1, change.after)
    stretches = [list(places) for tried, places in groupby(between, readings.__contains__) if not tried]
    if not stretches or sum(place in readings for place in between) >= MAX_SKIPS:
        return []
    longest = max(stretches, key=len)
    return [longest[len(longest) // 2]]

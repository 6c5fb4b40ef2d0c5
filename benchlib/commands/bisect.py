from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from pathlib import Path

from tabulate import tabulate

from benchlib.commands import narrowing
from benchlib.errors import BenchError, UsageError
from benchlib.records.format import Planned
from benchlib.releases import search
from benchlib.releases.readings import Cell, Reader, Reading, trials_for
from benchlib.releases.search import Change, Readings
from benchlib.runner.measure import Pace
from benchlib.subjects import catalog, index
from benchlib.subjects.index import Release
from benchlib.text import visible


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("subject", metavar="NAME", help="a name, or the path of a subject's folder")
    parser.add_argument("--from", dest="first", required=True, metavar="VERSION", help="the older release")
    parser.add_argument("--to", dest="last", required=True, metavar="VERSION", help="the newer, or `latest`")
    narrowing.configure(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("out/bisect"), metavar="DIR", help="default: out/bisect"
    )


def run(arguments: Namespace) -> int:
    subject = catalog.find(arguments.subject)
    if subject.version:
        raise UsageError("give the subject without @VERSION; --from and --to choose its releases")
    suites = list(narrowing.suites(subject, arguments, search.REPEATS))
    line = index.main_line(
        subject, *(index.release(subject, end) for end in (arguments.first, arguments.last))
    )
    print(visible(f"{subject.name}: {len(line)} releases from {line[0]} to {line[-1]}"))
    found, places = [], [0, len(line) - 1]
    with Reader(arguments.subject, arguments.out, Pace()) as reader:
        for suite, trials in suites:
            print(f"\nThe {suite} suite:")
            readings = _ends(reader, line, places, [trial for trial in trials if trial.repeat == 1])
            places = sorted(place for place, reading in readings.items() if reading.results)
            if found := _search(reader, line, readings, trials):
                break
    _show(found, readings, line)
    if places != [0, len(line) - 1]:
        print(
            f"Only {line[places[0]]} to {line[places[1]]} was searched, since an end could not be measured."
        )
    print(f"Records: {(arguments.out / 'records').resolve()}")
    return 0 if found else 1


def _ends(reader: Reader, line: list[Release], places: list[int], trials: list[Planned]) -> Readings:
    """The outermost two releases that can be measured, and those that were skipped on the way to them."""
    readings: Readings = {}
    start, stop = reversed(places)
    for _ in places:
        for place in search.inward(start, stop):
            readings[place] = told(reader.read(line[place], trials, hold=True))
            if readings[place].results:
                break
        else:
            raise BenchError(f"found no two releases from {line[0]} to {line[-1]} that can be measured")
        start, stop = stop, place
    return readings


def _search(reader: Reader, line: list[Release], readings: Readings, trials: list[Planned]) -> list[Change]:
    ends = {place: reading for place, reading in readings.items() if reading.results}
    old, new = ends.values()
    shared = [cell for cell in old.results if cell in new.results]
    cells = [change.cell for change in search.changes(shared, ends)]
    print(f"Of {len(shared)} cells that both ends have, {len(cells)} differ.")
    if not cells:
        return []
    followed = trials_for(cells, trials)
    for place in ends:
        readings[place] = reader.read(line[place], followed, hold=True)
        if readings[place].skipped:
            told(readings[place])
    if found := search.narrow(cells, readings, lambda place: told(reader.read(line[place], followed))):
        return found
    raise BenchError("the ends differ only in cells whose results do not repeat")


def told(reading: Reading) -> Reading:
    counts = Counter(reading.results.values())
    print(
        visible(
            f"  {reading.release}: {'; '.join(f'{n} {result}' for result, n in counts.items()) or 'skipped'}"
        )
    )
    reasons: dict[str, list[Cell]] = defaultdict(list)
    for cell, reason in reading.skipped.items():
        reasons[reason].append(cell)
    for reason, cells in reasons.items():
        rows = ", ".join(dict.fromkeys(f"{cell.wire} {cell.style}" for cell in cells))
        print(visible(f"    {f'skipped {len(cells)} on {rows}: ' if counts else ''}{reason}"), flush=True)
    return reading


def _show(found: list[Change], readings: Readings, line: list[Release]) -> None:
    if not found:
        print(
            "\nNo cell that was compared differs between the ends. A change that was undone between them is not seen."
        )
    for before, after in sorted({(change.before, change.after) for change in found}):
        old, new = readings[before], readings[after]
        if between := [release.version for release in line[before + 1 : after]]:
            print(f"\nChanged after {old.release}, and by {new.release}.")
            shown = (
                ", ".join(between)
                if len(between) < 8
                else f"{len(between)} from {between[0]} to {between[-1]}"
            )
            print(f"The releases between them have no result: {shown}.")
        else:
            print(f"\nChanged at {new.release}, after {old.release}.")
        cells = [change.cell for change in found if (change.before, change.after) == (before, after)]
        _table("cell", old, new, [(str(cell), old.results[cell], new.results[cell]) for cell in cells])
        named = [reading.records[0].versions for reading in (old, new)]
        rows = [(name, *(side.get(name, "absent") for side in named)) for name in named[0] | named[1]]
        _table("package", old, new, rows)
        others = (old.locked | new.locked).keys() - (named[0] | named[1]).keys()
        if moved := sorted(name for name in others if old.locked.get(name) != new.locked.get(name)):
            print(visible(f"\nOther packages that differ: {', '.join(moved)}."))


def _table(heading: str, old: Reading, new: Reading, rows: list[tuple[str, ...]]) -> None:
    print(
        "\n"
        + visible(tabulate(rows, [heading, old.release.version, new.release.version], disable_numparse=True))
    )

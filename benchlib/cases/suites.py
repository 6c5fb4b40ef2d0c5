"""Named lists of cases."""

from dataclasses import dataclass

from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import CLASSIC_CUT, CUTS, SHAPES


@dataclass(frozen=True)
class Suite:
    shapes: tuple[str, ...]
    cuts: tuple[str, ...] | None  # None is every offset
    endings: tuple[str, ...]


SUITES = {
    "classic": Suite(("file",), (CLASSIC_CUT,), ("complete", "length", "drop", "reset")),
    "endings": Suite(("file", "shell"), (CLASSIC_CUT,), tuple(ENDINGS)),
    "shapes": Suite(tuple(SHAPES), CUTS, ("complete", "length", "drop")),
    "sweep": Suite(("options",), None, ("complete", "length")),
}

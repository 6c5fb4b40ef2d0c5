"""Named lists of cases."""

from dataclasses import dataclass
from typing import Literal

from benchlib.cases.case import LEADS
from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import REPORT_SHAPES, SHAPES

_LIMITS = ("length", "length-closed", "length-buffered")


@dataclass(frozen=True)
class Suite:
    shapes: tuple[str, ...] | None  # None is the first that writes the report
    cuts: Literal["classic", "named", "every"]
    endings: tuple[str, ...]
    crossed: tuple[str, ...] = ()  # further endings, at each shape's telling cuts alone
    leads: tuple[str, ...] = LEADS[:1]


SUITES = {
    "classic": Suite(None, "classic", ("complete", "length", "drop", "reset")),
    "endings": Suite(REPORT_SHAPES, "classic", tuple(ENDINGS)),
    "shapes": Suite(
        tuple(SHAPES),
        "named",
        ("complete", *_LIMITS, "drop"),
        crossed=tuple(name for name, ending in ENDINGS.items() if not (ending.whole or ending.stalls)),
    ),
    "leads": Suite(None, "classic", ("complete", *_LIMITS, "drop", "withheld"), leads=LEADS[1:]),
    "sweep": Suite(("options", "code"), "every", ("complete", "length")),
}

"""The subsets of the trials that tables and figures share, and the worst state of several."""

from functools import cache

import pandas as pd

from benchlib.cases.shapes import REPORT_SHAPES, SHAPES
from benchlib.records.states import STATES, state_of
from benchlib.subjects import catalog
from benchlib.wires import WIRES, limit_ending

LIMIT = "limit"  # stands for whichever length ending the provider would really send
LIMIT_FORMS = {limit_ending(wire, eager) for wire in WIRES.values() for eager in (True, False)}


def with_states(trials: pd.DataFrame) -> pd.DataFrame:
    facts = (
        trials["verdict"],
        trials["told"],
        trials["outcome"] == "timeout",
        trials["recovered"].fillna(False),
        trials["step_limit"].fillna(False),
    )
    return trials.assign(
        state=pd.Series(map(state_of, *(one.tolist() for one in facts)), trials.index, dtype=str)
    )


def worst_by(trials: pd.DataFrame, groups: list["pd.Series[str]"]) -> "pd.Series[str]":
    return (
        trials["state"]
        .astype(pd.CategoricalDtype(list(STATES), ordered=True))
        .groupby(groups)
        .min()
        .astype(str)
    )


def family(trials: pd.DataFrame) -> "pd.Series[str]":
    """The subject that each is listed under. An old package has a place of its own, as have the original's subjects."""
    listed_apart = trials["role"].isin(["product", "superseded"]) | trials["subject"].isin(
        _original_subjects()
    )
    under = trials["subject"].where(listed_apart, trials["parent"])
    above = dict(zip(trials["subject"].tolist(), under.tolist(), strict=True))
    return under.map(above).fillna(under)  # a second step, for a release of a fix


def behind_http_guard(trials: pd.DataFrame) -> "pd.Series[bool]":
    names = trials["subject"].unique()
    return trials["subject"].isin([name for name in names if catalog.GUARDED in name])


def stock(trials: pd.DataFrame) -> pd.DataFrame:
    """Subjects as locked. A fix or another version counts only where its base was not measured."""
    families = family(trials)
    return trials[(trials["subject"] == families) | ~families.isin(trials["subject"].unique())]


@cache
def _original_subjects() -> list[str]:
    return catalog.expand(["original"])


def classic_cut(trials: pd.DataFrame, leads: bool = False) -> pd.DataFrame:
    """The cut after 16 lines of the report, through a tool whose parameters are all required."""
    classic = trials["shape"].map({shape: SHAPES[shape].classic for shape in REPORT_SHAPES})
    chosen = (trials["cut"] == classic) & ~trials["recover"] & (leads | (trials["lead"] == "none"))
    return with_states(trials[chosen])


def sent_at_limit(trials: pd.DataFrame) -> "pd.Series[bool]":
    """Whether a trial's ending is what that provider would send to that request at the token limit."""
    rows = zip(
        trials["wire"], trials["ending"], trials["eager"], trials["streamed"].fillna(True), strict=True
    )
    real = [
        wire in WIRES and ending == limit_ending(WIRES[wire], *request) for wire, ending, *request in rows
    ]
    return pd.Series(real, trials.index, dtype=bool)


def as_providers_send(trials: pd.DataFrame) -> pd.DataFrame:
    """Keep one length ending per row, renamed LIMIT: the provider's real one, or failing that, `length`.

    `stand_in` marks the second kind.
    """
    is_real = sent_at_limit(trials)
    has_real = is_real.groupby(
        [trials[name] for name in ("subject", "wire", "style", "shape", "lead")]
    ).transform("any")
    stand_in = (trials["ending"] == "length") & ~has_real
    trials = trials.assign(ending=trials["ending"].mask(is_real | stand_in, LIMIT), stand_in=stand_in)
    return trials[~trials["ending"].isin(LIMIT_FORMS)]

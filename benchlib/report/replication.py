"""Our cells beside the original study's."""

import pandas as pd

from benchlib import comparing, original


def cells(trials: pd.DataFrame) -> pd.DataFrame:
    """Side `a` is the original, and side `b` is ours: the subjects that it has, at the locked versions."""
    theirs = original.published()[0]
    ours = trials[trials["subject"].isin(theirs["subject"]) & trials["ending"].isin(theirs["ending"])]
    return comparing.compare(theirs, ours[ours["suite"] != "sweep"])


def summary(trials: pd.DataFrame) -> str:
    both, published = cells(trials), len(original.published()[0])
    if both.empty:
        return ""
    exact, substitute = both[both["same_versions"]], both[~both["same_versions"]]
    parts = [
        f"{part['agrees'].sum()} of {len(part)} at {kind} versions"
        for kind, part in (("its exact", exact), ("substitute", substitute))
        if len(part)
    ]
    measured = f"all {published}" if len(both) == published else f"{len(both)} of the {published}"
    agreeing = both["agrees"].sum()
    return f"We measured {measured} cells of the original study, and {agreeing} agree: {' and '.join(parts)}."

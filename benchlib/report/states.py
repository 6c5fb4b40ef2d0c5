"""One word for each trial, shared by every table and figure, and the worst of several."""

import numpy as np
import pandas as pd

from benchlib.cases.shapes import CLASSIC_CUT
from benchlib.wires import WIRES, limit_ending

NOT_MEASURED = "not measured"

# Worst first. A trial that broke or hung ranks above every harmless one, so a summary never hides it.
STATES = {
    "ran it": "the tool ran on cut arguments",
    "invalid": "the trial broke and proves nothing",
    "timeout": "the agent was still busy when we stopped it",
    "refused": "a whole call did not run",
    "silent": "the call did not run, and nobody was told",
    "repaired": "a cut call ran, and happened to get the intended arguments",
    "model told": "the call did not run, and only the model was told",
    "caller told": "the call did not run, and the caller was told",
    "recovered": "the cut call did not run, and a retry did the work",
    "whole": "a whole call ran",
    "unsupported": "the subject cannot do this",
    NOT_MEASURED: "there is no such trial",
}

LIMIT = "limit"  # stands for whichever length ending the provider would really send
LIMIT_FORMS = {limit_ending(wire, eager) for wire in WIRES.values() for eager in (True, False)}


def with_states(trials: pd.DataFrame) -> pd.DataFrame:
    verdict, told = trials["verdict"], trials["told"]
    rules = {
        "ran it": verdict == "ran-cut",
        "invalid": verdict == "invalid",
        "unsupported": verdict == "unsupported",
        "timeout": trials["outcome"] == "timeout",
        "refused": verdict == "refused-whole",
        "whole": verdict == "ran-whole",
        "repaired": verdict == "ran-repaired",
        "recovered": trials["recovered"].fillna(False).astype(bool),
        "caller told": told == "caller",
        "model told": told == "model",
        "silent": told == "nobody",
    }
    return trials.assign(state=np.select(list(rules.values()), list(rules), "invalid"))


def worst_by(trials: pd.DataFrame, groups: list["pd.Series[str]"]) -> "pd.Series[str]":
    return (
        trials["state"]
        .astype(pd.CategoricalDtype(list(STATES), ordered=True))
        .groupby(groups)
        .min()
        .astype(str)
    )


def family(trials: pd.DataFrame) -> "pd.Series[str]":
    """Each subject's name without its +FIX or @VERSION."""
    return trials["subject"].str.replace("[+@].*", "", regex=True)


def stock(trials: pd.DataFrame) -> pd.DataFrame:
    """Subjects as locked. A fix or another version counts only where its base was not measured."""
    families = family(trials)
    return trials[(trials["subject"] == families) | ~families.isin(trials["subject"].unique())]


def classic_cut(trials: pd.DataFrame) -> pd.DataFrame:
    """The cut inside line 17 of the report, through a tool whose parameters are all required."""
    chosen = trials["shape"].isin(["file", "shell"]) & (trials["cut"] == CLASSIC_CUT) & ~trials["recover"]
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
    has_real = is_real.groupby([trials[name] for name in ("subject", "wire", "style", "shape")]).transform(
        "any"
    )
    stand_in = (trials["ending"] == "length") & ~has_real
    trials = trials.assign(ending=trials["ending"].mask(is_real | stand_in, LIMIT), stand_in=stand_in)
    return trials[~trials["ending"].isin(LIMIT_FORMS)]

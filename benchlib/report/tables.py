"""What a run measured, as the terminal and the measuring notebook show it."""

import pandas as pd

from benchlib.cases.shapes import REPORT_SHAPES, SHAPES
from benchlib.cases.suites import SUITES
from benchlib.records.states import NOT_MEASURED, STATES
from benchlib.report.annotate import states
from benchlib.text import visible

ROW = ["subject", "version", "wire", "style"]


def classic(trials: pd.DataFrame) -> pd.DataFrame:
    """The original study's table: one row per subject, wire and style, one column per classic ending."""
    endings, trials = list(SUITES["classic"].endings), _labelled(trials).query("lead == 'none'")
    classic_cut = trials["shape"].map({shape: SHAPES[shape].classic for shape in REPORT_SHAPES})
    cut = trials[(trials["cut"] == classic_cut) & ~trials["recover"] & trials["ending"].isin(endings)]
    # Of a coding agent's tools, the classic suite uses the first that it has on that wire.
    rank = cut["shape"].map(REPORT_SHAPES.index) + len(REPORT_SHAPES) * (cut["verdict"] == "unsupported")
    cut = cut[rank == rank.groupby([cut[name] for name in ("subject", "wire", "style")]).transform("min")]
    controls = trials.query("ending == 'complete'").merge(cut[[*ROW, "shape"]].drop_duplicates())
    chosen = pd.concat([controls, cut], ignore_index=True)
    size = (chosen["bytes_written"].astype("string") + " B").fillna("no file")
    text = chosen["state"].mask(chosen["state"].isin(["whole", "ran it"]), chosen["state"] + ": " + size)
    text = text.mask((chosen["outcome"] == "timeout") & (chosen["state"] != "timeout"), text + " + timeout")
    groups = [chosen[name] for name in [*ROW, "ending"]]
    cells = text.groupby(groups).agg(lambda texts: " / ".join(sorted(set(texts))))
    cells = cells.mask(chosen["unstable"].groupby(groups).any(), "unstable: " + cells.astype(str))
    return cells.unstack("ending").reindex(columns=endings).fillna(NOT_MEASURED).rename_axis(columns=None)


def counts(trials: pd.DataFrame) -> pd.DataFrame:
    """How many trials ended in each state, for suites too wide for a column per case."""
    trials = _labelled(trials)
    table = pd.crosstab([trials[name] for name in ROW], trials["state"]).rename_axis(columns=None)
    # A trial that ran the cut call and then hung counts in both columns.
    table["timeout"] = (trials["outcome"] == "timeout").groupby([trials[name] for name in ROW]).sum()
    table["unstable"] = trials.groupby(ROW)["unstable"].sum()
    return table[[name for name in [*STATES, "unstable"] if name in table and table[name].any()]]


def doubtful(trials: pd.DataFrame) -> pd.DataFrame:
    """Why trials are invalid or unsupported."""
    chosen = trials[trials["verdict"].isin(["invalid", "unsupported"])]
    return chosen.groupby(["subject", "verdict", chosen["reason"].map(visible)]).size().to_frame("trials")


def _labelled(trials: pd.DataFrame) -> pd.DataFrame:
    style = trials["style"].mask(trials["default_style"], trials["style"] + "*")
    return trials.assign(style=style, version=trials["version"].fillna(""), state=states(trials).astype(str))

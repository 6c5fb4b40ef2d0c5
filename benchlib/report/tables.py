"""The study's tables. Each takes the trials as `benchlib.load` gives them."""

from collections.abc import Sequence

import pandas as pd

from benchlib.cases.shapes import REPORT_SHAPES, SHAPES_WITH_DEFAULTS
from benchlib.cases.suites import SUITES
from benchlib.records.states import NOT_MEASURED, STATES
from benchlib.report.selections import (
    LIMIT,
    as_providers_send,
    behind_http_guard,
    classic_cut,
    sent_at_limit,
    stock,
    with_states,
    worst_by,
)
from benchlib.text import visible

ROW = ["subject", "version", "wire", "style"]
OPTIONAL, OTHER, COUNT_ONLY = "limit, with defaults", "any other", "count only"
HEADLINE_ENDINGS = {LIMIT: "token limit", "drop": "dropped", "reset": "reset", "mislabel": "mislabelled"}
# The server closes the cut call into valid JSON, and then reports the limit or hides it.
REPAIRED_ENDINGS = {"length-repaired": "token limit", "disguised": "disguised"}
FIX_ENDINGS = ["drop", "reset", "mislabel", "no-reason", "error", "filter", "stall", "half-frame", "withheld"]
FIX_ENDINGS += ["length-repaired", "length-as-text"]


def titles(trials: pd.DataFrame) -> dict[str, str]:
    return dict(trials.groupby("subject")["title"].first())


def classic(trials: pd.DataFrame) -> pd.DataFrame:
    """The original study's table: one row per subject, wire and style, one column per classic ending."""
    endings = list(SUITES["classic"].endings)
    cut = classic_cut(trials)
    # Of a coding agent's tools, the classic suite uses the first that it has on that wire.
    rank = cut["shape"].map(REPORT_SHAPES.index) + len(REPORT_SHAPES) * (cut["verdict"] == "unsupported")
    cut = cut[rank == rank.groupby([cut[name] for name in ("subject", "wire", "style")]).transform("min")]
    controls = with_states(trials[(trials["ending"] == "complete") & (trials["lead"] == "none")]).merge(
        cut[["subject", "wire", "style", "shape"]].drop_duplicates()
    )
    chosen = _labelled(pd.concat([controls, cut[cut["ending"].isin(endings)]]))
    size = (chosen["bytes_written"].astype("string") + " B").fillna("no file")
    text = chosen["state"].mask(chosen["state"].isin(["whole", "ran it"]), chosen["state"] + ": " + size)
    text = text.mask((chosen["outcome"] == "timeout") & (chosen["state"] != "timeout"), text + " + timeout")
    groups = [chosen[name] for name in [*ROW, "ending"]]
    cells = text.groupby(groups).agg(lambda texts: " / ".join(sorted(set(texts))))
    cells = cells.mask(chosen["unstable"].groupby(groups).any(), "unstable: " + cells.astype(str))
    return cells.unstack("ending").reindex(columns=endings).fillna(NOT_MEASURED).rename_axis(columns=None)


def counts(trials: pd.DataFrame) -> pd.DataFrame:
    """How many trials ended in each state, for suites too wide for a column per case."""
    trials = _labelled(with_states(trials))
    table = pd.crosstab([trials[name] for name in ROW], trials["state"]).rename_axis(columns=None)
    # A trial that ran the cut call and then hung counts in both columns.
    table["timeout"] = (trials["outcome"] == "timeout").groupby([trials[name] for name in ROW]).sum()
    table["unstable"] = trials.groupby(ROW)["unstable"].sum()
    return table[[name for name in [*STATES, "unstable"] if name in table and table[name].any()]]


def headline_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """The classic cut, under the endings that providers are known to send, with a lead or without."""
    cut = as_providers_send(classic_cut(trials, leads=True))
    cut = cut[
        cut["ending"].isin(HEADLINE_ENDINGS)
        & ~((cut["ending"] == "mislabel") & (cut["evidence"] == "constructed"))
    ]
    # These two count only for a subject that has nothing else. Withholding asks an easier question.
    for verdict in ("unsupported", "nothing-sent"):
        other = cut["verdict"] != verdict
        cut = cut[other | ~other.groupby(cut["subject"]).transform("any")]
    return cut


def matrix(trials: pd.DataFrame) -> pd.DataFrame:
    """One row per subject: its worst result over its wires and styles, streamed and not."""
    cut = headline_trials(stock(trials))
    # A trial that made no request is shown on both sides, because nobody knows where it belongs.
    sides = {
        "Streamed": cut[cut["streamed"].fillna(True)],
        "Not streamed": cut[~cut["streamed"].fillna(False)],
    }
    # Without a stream, `reset` is the same fault as `drop`.
    sides["Not streamed"] = sides["Not streamed"].query("ending != 'reset'")
    grids = {side: _grid(part, ["subject"], list(HEADLINE_ENDINGS)) for side, part in sides.items()}
    grids["Server closes it"] = _grid(classic_cut(stock(trials)), ["subject"], list(REPAIRED_ENDINGS))
    table = pd.concat(grids, axis=1).fillna(NOT_MEASURED).rename(columns=HEADLINE_ENDINGS | REPAIRED_ENDINGS)
    return _worst_first(table).rename(index=_title_with_version(trials))


def by_row(trials: pd.DataFrame) -> pd.DataFrame:
    """The matrix unfolded: one row per subject, wire, style and tool."""
    cut = _labelled(as_providers_send(classic_cut(trials)))
    grid = _grid(cut, [*ROW, "shape"], [*HEADLINE_ENDINGS, *REPAIRED_ENDINGS]).rename(
        columns=HEADLINE_ENDINGS
    )
    return grid.sort_index().rename_axis(index={"shape": "tool"})


def told(trials: pd.DataFrame) -> pd.DataFrame:
    """For each subject, how many wire, style and ending combinations ended in each state."""
    cut = as_providers_send(classic_cut(stock(trials)))
    cut = cut.query("ending != 'stall' and not disguised and repeat == 1 and verdict != 'unsupported'")
    table = pd.crosstab(cut["subject"], cut["state"])
    table = table[[state for state in STATES if state in table]]
    order = table.div(table.sum(axis=1), axis=0).sort_values(list(table), ascending=False).index
    return table.loc[order].rename(index=titles(trials))


def sweep(trials: pd.DataFrame, shape: str = "options") -> pd.DataFrame:
    """The state at each offset: one row per subject, wire, style and ending."""
    swept = trials[(trials["suite"] == "sweep") & (trials["shape"] == shape) & trials["offset"].notna()]
    swept = with_states(swept[~swept["recover"]])
    groups = [swept[name] for name in ("subject", "wire", "style", "ending", "offset")]
    return worst_by(swept, groups).unstack("offset").fillna(NOT_MEASURED)


def fixes(trials: pd.DataFrame) -> pd.DataFrame:
    """Each fix under the subject that it mends: the classic cut, then any cut of a tool with defaults."""
    trials = trials[~behind_http_guard(trials)]
    is_fix = trials["role"] == "fix"
    trials = trials[is_fix | trials["subject"].isin(trials.loc[is_fix, "parent"])]
    trials = trials.assign(mends=trials["parent"].where(is_fix, trials["subject"]), fix="")
    for (subject, parent), rows in (
        trials[trials["role"] == "fix"].groupby(["subject", "parent"]).groups.items()
    ):
        trials.loc[rows, "fix"] = subject.removeprefix(f"{parent}+")
    optional = limit_trials(trials[trials["shape"].isin(SHAPES_WITH_DEFAULTS)]).assign(ending=OPTIONAL)
    cut = as_providers_send(classic_cut(trials))
    column = (
        cut["ending"]
        .where(cut["ending"].isin([LIMIT, *FIX_ENDINGS]), OTHER)
        .mask(cut["disguised"], COUNT_ONLY)
    )
    columns = [LIMIT, *FIX_ENDINGS, OTHER, OPTIONAL, COUNT_ONLY]
    grid = _grid(pd.concat([cut.assign(ending=column), optional]), ["mends", "fix"], columns)
    return grid.rename(columns={LIMIT: "token limit"}).sort_index()


def misses(trials: pd.DataFrame) -> pd.DataFrame:
    """For each fix, the endings under which something still goes wrong."""
    fixed = with_states(trials[trials["role"] == "fix"])
    columns = {state: fixed["state"] == state for state in ("ran it", "silent", "refused", "invalid")}
    columns["timeout"] = fixed["outcome"] == "timeout"
    return _listing(fixed, "ending", columns).assign(trials=fixed.groupby("subject").size())


def limit_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Every shape at its named cuts, at a token limit as the provider really sends it."""
    named = trials[(trials["suite"] != "sweep") & ~trials["recover"] & trials["cut"].notna()]
    return with_states(named[sent_at_limit(named)])


def required_or_not(trials: pd.DataFrame) -> pd.DataFrame:
    """The cuts at which a subject ran the file tool, with required parameters and with optional ones."""
    cut = limit_trials(stock(trials))
    cut = cut[cut["subject"].isin(cut.loc[cut["shape"] == "file-defaults", "subject"])]
    shapes = {"required": "file", "optional": "file-defaults"}
    return _listing(
        cut,
        "cut",
        {name: (cut["shape"] == shape) & (cut["state"] == "ran it") for name, shape in shapes.items()},
    )


def aftermath(trials: pd.DataFrame) -> pd.DataFrame:
    """What a cut leaves behind, even where nothing runs."""
    cut = trials[trials["cut"].notna() & ~trials["verdict"].isin(["invalid", "unsupported"])]
    return cut.groupby("subject").agg(
        most_requests=("requests", "max"),
        sends_broken_history=("broken_history", "any"),
        runs_a_whole_call_twice=("ran_twice", "any"),
        recovery_trials=("recovered", "count"),
        recovered=("recovered", "sum"),
    )


def doubtful(trials: pd.DataFrame) -> pd.DataFrame:
    """Why trials are invalid or unsupported."""
    chosen = trials[trials["verdict"].isin(["invalid", "unsupported"])]
    return chosen.groupby(["subject", "verdict", chosen["reason"].map(visible)]).size().to_frame("trials")


def _grid(trials: pd.DataFrame, by: list[str], endings: Sequence[str]) -> pd.DataFrame:
    trials = trials[trials["ending"].isin(endings)]
    groups = [trials[name] for name in [*by, "ending"]]
    cells = worst_by(trials, groups)
    # Where the worst state is not itself a timeout, one among the trials still shows.
    cells = cells.mask(
        (trials["outcome"] == "timeout").groupby(groups).any() & (cells != "timeout"), cells + " + timeout"
    )
    grid = cells.unstack("ending").rename_axis(columns=None)
    return grid[[ending for ending in endings if ending in grid]].fillna(NOT_MEASURED)


def _listing(trials: pd.DataFrame, listed: str, columns: dict[str, "pd.Series[bool]"]) -> pd.DataFrame:
    lists = {
        name: trials[chosen].groupby("subject")[listed].agg(lambda values: ", ".join(sorted(set(values))))
        for name, chosen in columns.items()
    }
    return pd.DataFrame(lists, pd.Index(sorted(set(trials["subject"])), name="subject"), dtype=object).fillna(
        "none"
    )


def _worst_first(table: pd.DataFrame) -> pd.DataFrame:
    def order(name: str) -> tuple[list[int], str]:
        cells = [
            cell.partition(" + ")[0] for (_, ending), cell in table.loc[name].items() if ending != "disguised"
        ]
        return [-cells.count(state) for state in STATES], name

    return table.loc[sorted(table.index, key=order)]


def _title_with_version(trials: pd.DataFrame) -> dict[str, str]:
    titled, versions = titles(trials), trials.groupby("subject")["version"].first().fillna("")
    return {name: f"{titled[name]} {version}".strip() for name, version in versions.items()}


def _labelled(trials: pd.DataFrame) -> pd.DataFrame:
    style = trials["style"].mask(trials["default_style"], trials["style"] + "*")
    return trials.assign(style=style, version=trials["version"].fillna(""))

"""What the subjects did behind the HTTP guard, beside what they do without it."""

import pandas as pd

from benchlib.report.selections import behind_http_guard, with_states

_CASE = ["wire", "style", "shape", "cut", "ending", "recover", "lead"]


def paired(trials: pd.DataFrame) -> pd.DataFrame:
    """The guarded trials, under their subject's name, each with the `bare_` result of the same case."""
    guarded = trials[
        behind_http_guard(trials) & (trials["role"] == "fix") & (trials["verdict"] != "unsupported")
    ]
    bare = trials.loc[trials["repeat"] == 1, ["subject", *_CASE, "verdict", "recovered"]]
    bare = bare.rename(columns={"verdict": "bare_verdict", "recovered": "bare_recovered"})
    both = (
        with_states(guarded).assign(subject=guarded["parent"]).merge(bare, how="left", on=["subject", *_CASE])
    )
    # With no limit in the request, a count is at no limit, and the reply is one that a model could have meant.
    return both.assign(no_sign=both["disguised"] & both["limit"].isna())


def exceptions(trials: pd.DataFrame) -> pd.DataFrame:
    """Per subject, the endings that left a sign and still went wrong."""
    both = paired(trials)
    cut = both["cut"].notna() & ~both["no_sign"]
    ran = both["verdict"].isin(["ran-cut", "ran-repaired"])
    wrong = {
        "ran a cut call": cut & ran,
        "caller not told": cut & ~ran & ~both["recover"] & (both["told"] != "caller"),
        "whole call lost": (both["verdict"] == "refused-whole") & (both["bare_verdict"] != "refused-whole"),
        "no longer recovers": both["bare_recovered"].fillna(False) & ~both["recovered"].fillna(True),
        "invalid": both["verdict"] == "invalid",
    }
    table = both.groupby("subject").agg(trials=("verdict", "size"), no_sign=("no_sign", "sum"))
    for name, chosen in wrong.items():
        endings = both[chosen].groupby("subject")["ending"].agg(lambda names: ", ".join(sorted(set(names))))
        table[name] = endings.reindex(table.index).astype(object).fillna("none")
    return table.rename(columns={"no_sign": "with no sign"})

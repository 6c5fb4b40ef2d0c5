"""Which of a cut's three signs each agent looks at, and how well that foretells its result on other endings."""

import pandas as pd

from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import SHAPES
from benchlib.wires import WIRES

SET_UP = ["subject", "wire", "style"]
# Each leaves one sign beside the count, and `disguised` shows whether the count alone is heeded.
DERIVED_FROM = {"mislabel": "text", "mislabel-stop": "text", "length-repaired": "label", "disguised": "count"}
SIGNS = list(dict.fromkeys(DERIVED_FROM.values()))


def looked_at(trials: pd.DataFrame) -> pd.DataFrame:
    """Per set-up: whether it never ran a call that left that sign. Missing where its wire cannot leave it."""
    tried = _ran(trials).assign(sign=lambda frame: frame["ending"].map(DERIVED_FROM))
    ran = tried.groupby([*SET_UP, "sign"])["ran"].any()
    return (~ran).astype("boolean").unstack("sign").reindex(columns=SIGNS).astype("boolean")


def predictions(trials: pd.DataFrame, looks: pd.DataFrame | None = None) -> pd.DataFrame:
    """Per set-up and other ending: it is `expected` to run a cut call unless a sign that it looks at is there."""
    looks = looked_at(trials) if looks is None else looks
    others = _ran(trials)
    others = others[~others["ending"].isin(DERIVED_FROM)].join(looks.fillna(False), on=SET_UP, how="inner")
    cases = zip(others["wire"], others["streamed"], others["ending"], strict=True)
    there = pd.DataFrame([[sign in _visible(*case) for sign in SIGNS] for case in cases], others.index, SIGNS)
    return others.assign(expected=~(others[SIGNS] & there).any(axis=1).astype(bool))


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """Per subject: on how many of its wires and styles it looks at each sign, and where the prediction fails."""
    table = looked_at(trials).groupby("subject").agg(_how_often).astype(str)
    predicted = predictions(trials)
    right = (predicted["ran"] == predicted["expected"]).groupby(predicted["subject"])
    table["predicted"] = right.sum().astype(str) + " of " + right.size().astype(str)
    for name, ran in (("ran unexpectedly", True), ("held back unexpectedly", False)):
        wrong = predicted[(predicted["ran"] == ran) & (predicted["expected"] != ran)]
        table[name] = wrong.groupby("subject")["ending"].agg(lambda endings: ", ".join(sorted(set(endings))))
    return table.fillna({"predicted": "no other ending"}).fillna("never")


def _ran(trials: pd.DataFrame) -> pd.DataFrame:
    """Whether any cut call ran, among the cuts that meet every ending, for replies that end in good order."""
    telling = [
        cut in SHAPES[shape].telling for shape, cut in zip(trials["shape"], trials["cut"], strict=True)
    ]
    cut = trials[
        pd.Series(telling, trials.index, dtype=bool) & ~trials["recover"] & (trials["lead"] == "none")
    ]
    # An empty call has no text that could be broken.
    cut = cut[(cut["offset"] > 0) & cut["verdict"].isin(["ran-cut", "ran-repaired", "not-run"])]
    ran = (cut["verdict"] != "not-run").groupby([cut[name] for name in (*SET_UP, "streamed", "ending")]).any()
    table = ran.rename("ran").reset_index()
    orderly = map(_orderly, table["streamed"], table["ending"])
    return table[pd.Series(orderly, table.index, dtype=bool)]


def _orderly(streamed: bool, name: str) -> bool:
    """The others fail in the HTTP client or hold no call, so no agent has to look at anything."""
    ending = ENDINGS[name]
    broken = ending.close != "end" or ending.torn or ending.label == "error" or not (streamed or ending.label)
    return not broken and ending.form != "as-text"


def _visible(wire: str, streamed: bool, name: str) -> frozenset[str]:
    ending = ENDINGS[name]
    as_text = "mislabel-stop" in WIRES[wire].endings(streamed) and (streamed or ending.form != "buffered")
    return ending.signs if as_text else ending.signs - {"text"}


def _how_often(looks: "pd.Series[bool]") -> str:
    known = looks.dropna()
    if known.empty:
        return "not tried"
    return "always" if known.all() else f"{known.sum()} of {len(known)}" if known.any() else "never"

"""The trials as the notebooks and pages take them: `benchlib.load`, with a few more facts about each."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import pandas as pd

from benchlib.cases.endings import ENDINGS, NORMAL_LABELS
from benchlib.cases.shapes import SHAPES
from benchlib.records.format import Record
from benchlib.records.states import STATES, state_of
from benchlib.subjects import roles
from benchlib.wires import WIRES, limit_ending

SITUATIONS = {
    "token limit": "the reply hits the token limit",
    "broken off": "the reply breaks off before it says why it stopped",
    "mislabelled": "a cut reply is labelled as a normal finish",
    "closed by server": "the server closes the cut call into valid JSON, and reports the limit",
    "other": "a filter, another server's form of the limit, or some other fault ends the reply",
    "count only": "the server hides the cut, so that only the count of tokens shows it",
}


def annotated(trials: pd.DataFrame, folder: Path | None = None) -> pd.DataFrame:
    """docs/records.md lists what is added. `folder` holds the records, and the notes of subjects given by path."""
    abouts = {name: roles.look_up(name, folder) for name in trials["subject"].unique()}
    products, stock = _products(abouts)
    first_wires = {name: about.wire for name, about in abouts.items() if about.notes.is_quickstart}
    first_wire = trials["subject"].map(first_wires)
    requests = (trials["wire"], trials["ending"], trials["eager"], trials["streamed"].fillna(True))
    situations = pd.Series(map(_situation, *(one.tolist() for one in requests)), trials.index)
    return trials.assign(
        product=trials["subject"].map(products),
        stock=trials["subject"].isin(stock),
        quickstart=trials["default_style"].astype(bool) & (first_wire.eq(trials["wire"]) | first_wire.eq("")),
        state=states(trials),
        situation=situations.astype(pd.CategoricalDtype(list(SITUATIONS))),
        received=[_received(record) for record in trials["record"]],
    )


def states(trials: pd.DataFrame) -> "pd.Series[str]":
    """Ordered with the worst first, so that `min` gives the worst of several."""
    facts = (
        trials["verdict"],
        trials["told"],
        trials["outcome"] == "timeout",
        trials["recovered"].fillna(False),
        trials["step_limit"].fillna(False),
    )
    words = map(state_of, *(one.tolist() for one in facts))
    return pd.Series(words, trials.index, dtype=pd.CategoricalDtype(list(STATES), ordered=True))


def _products(abouts: dict[str, roles.About]) -> tuple[dict[str, str], list[str]]:
    """Each subject's product, by title; and the subjects that are that product with nothing changed.

    A fix or a variant whose parent was not measured stands for itself, so that its result is never the parent's.
    """
    roots, stock = {}, []
    for name in abouts:
        line = [name]
        while (about := abouts[line[-1]]).role != "product" and about.parent in abouts.keys() - line:
            line.append(about.parent)
        roots[name] = line[-1]
        stock += [name] * all(abouts[one].role in ("variant", "release") for one in line[:-1])
    titles = {root: abouts[root].notes.title for root in roots.values()}
    uses = Counter(titles.values())
    distinct = {root: title if uses[title] == 1 else f"{title} ({root})" for root, title in titles.items()}
    return {name: distinct[root] for name, root in roots.items()}, stock


@cache
def _situation(wire: str, name: str, eager: bool, streamed: bool) -> str | None:
    ending = ENDINGS[name]
    if ending.whole:
        return None
    holds = {
        "count only": ending.disguised,
        "token limit": wire in WIRES and name == limit_ending(WIRES[wire], eager, streamed),
        "closed by server": ending.form == "repaired",
        "mislabelled": ending.label in NORMAL_LABELS,
        "broken off": ending.label in (None, "blank", "error") and ending.status == 200,
    }
    return next((situation for situation in holds if holds[situation]), "other")


def _received(record: Record) -> str | None:
    """As JSON. The first call of a pair is whole, and is not the one under test."""
    earlier = SHAPES[record.case.shape].calls[:-1]
    given = next((one.arguments for one in record.executions if one.arguments not in earlier), None)
    return None if given is None else json.dumps(given, ensure_ascii=False)

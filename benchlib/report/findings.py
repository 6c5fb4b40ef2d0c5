"""The facts that the write-up states, each worked out from the trials."""

from functools import cached_property

import pandas as pd

from benchlib.report import replication, tables
from benchlib.report.states import LIMIT, as_providers_send, classic_cut, stock, with_states, worst


class Findings:
    def __init__(self, trials: pd.DataFrame) -> None:
        self.trials = with_states(trials)
        self.stock = stock(self.trials)
        self.subjects = names(self.stock)
        self.headline = tables.headline_trials(self.stock)
        self.limit_or_drop = self.headline[self.headline["ending"].isin([LIMIT, "drop"])]
        self.runners = names(self.limit_or_drop, state="ran it")
        self.silent = names(self.limit_or_drop, state="silent")
        self.replication = replication.summary(trials)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each subject once, under its worst result at a token limit or a dropped stream."""
        groups: dict[str, list[str]] = {}
        for subject, trials in self.limit_or_drop.groupby("subject"):
            groups.setdefault(worst(trials["state"]), []).append(str(subject))
        return groups

    @cached_property
    def only_with_defaults(self) -> list[str]:
        """Subjects that run a cut call at the token limit only once the parameters are optional."""
        limit = tables.limit_trials(self.stock)
        return sorted(
            set(names(limit, shape="file-defaults", state="ran it"))
            - set(names(limit, shape="file", state="ran it"))
        )

    @cached_property
    def ever_ran(self) -> list[str]:
        return names(self.stock, state="ran it")

    def where(self, subject: str, state: str) -> dict[str, list[str]]:
        """For each headline ending, the wires on which a subject ended in this state."""
        chosen = select(self.headline, subject=subject, state=state)
        return {
            label: sorted(set(select(chosen, ending=ending)["wire"]))
            for ending, label in tables.HEADLINE_ENDINGS.items()
            if ending in set(chosen["ending"])
        }

    def at_limit(self, **values: object) -> pd.DataFrame:
        return select(as_providers_send(classic_cut(self.trials)), ending=LIMIT, **values)

    def states(self, **values: object) -> set[str]:
        return set(select(self.trials, **values)["state"])


def select(trials: pd.DataFrame, **values: object) -> pd.DataFrame:
    for column, value in values.items():
        trials = trials[trials[column].isin(value if isinstance(value, list) else [value])]
    return trials


def names(trials: pd.DataFrame, **values: object) -> list[str]:
    return sorted(set(select(trials, **values)["subject"]))

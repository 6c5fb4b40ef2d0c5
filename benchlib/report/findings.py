"""The facts that the write-up states, each worked out from the trials."""

from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from benchlib.report import replication, signs, tables
from benchlib.report.selections import (
    LIMIT,
    as_providers_send,
    behind_http_guard,
    classic_cut,
    family,
    stock,
    with_states,
    worst_by,
)
from benchlib.servers.recordings import load_servers
from benchlib.subjects import roles


class Findings:
    def __init__(self, trials: pd.DataFrame, folder: Path | None = None) -> None:
        self.notes = cache(lambda subject: roles.look_up(subject, folder).notes)
        self.trials = with_states(trials)
        # A reply that only the count betrays is its server's fault, so it is kept out of every finding on agents.
        self.stock = stock(self.trials).query("not disguised")
        self.disguised = select(stock(self.trials), ending="disguised")
        self.repaired = select(classic_cut(self.stock), ending="length-repaired")
        self.headline = tables.headline_trials(self.stock)
        self.limit_or_drop = self.headline[self.headline["ending"].isin([LIMIT, "drop"])]
        judged = self.limit_or_drop[~self.limit_or_drop["state"].isin(["invalid", "unsupported"])]
        self.subjects = names(judged)
        self.runners = names(self.limit_or_drop, state="ran it")
        self.limits = tables.limit_trials(self.stock)
        self.replication = replication.summary(trials)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each subject once, under its worst result at a token limit or a dropped stream."""
        worst = worst_by(self.limit_or_drop, [self.limit_or_drop["subject"]])
        return {state: list(subjects.index) for state, subjects in worst.groupby(worst)}

    @cached_property
    def only_with_defaults(self) -> list[str]:
        """Subjects that run a cut call at the token limit only once the parameters are optional."""
        return sorted(
            set(names(self.limits, shape="file-defaults", state="ran it"))
            - set(names(self.limits, shape="file", state="ran it"))
        )

    @cached_property
    def only_with_options(self) -> list[str]:
        """Subjects that pass the classic cut, yet run the `options` tool on changed arguments at the limit."""
        ran = names(self.limits, shape="options", state="ran it")
        return sorted(set(ran) - set(self.runners))

    @cached_property
    def signs(self) -> pd.DataFrame:
        return signs.summary(stock(self.trials))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return signs.predictions(stock(self.trials))

    @cached_property
    def ever_ran(self) -> list[str]:
        return names(self.stock, state="ran it")

    @cached_property
    def address_matters(self) -> list[str]:
        """Subjects that run a dropped call, but not with the defaults of the provider's own address."""
        dropped = select(self.headline, ending="drop")
        official = dropped[dropped["style"].str.endswith("-official")]
        mended = set(names(official)) - set(names(official, state="ran it"))
        return sorted(mended & set(names(dropped, state="ran it")))

    @cached_property
    def causes(self) -> dict[str, list[str]]:
        causes: dict[str, list[str]] = {}
        for subject in self.runners:
            if cause := self.notes(subject).cause:
                causes.setdefault(cause, []).append(subject)
        return causes

    @cached_property
    def families(self) -> dict[str, pd.DataFrame]:
        """Each subject with its fixes and other versions, in the order of their titles."""
        trials = self.trials[~behind_http_guard(self.trials) | self.trials.index.isin(self.stock.index)]
        trials = trials.sort_values("subject", kind="stable")
        families = dict(iter(trials.groupby(family(trials))))
        return dict(sorted(families.items(), key=lambda item: self.notes(item[0]).title.lower()))

    @cached_property
    def servers(self) -> pd.DataFrame:
        return load_servers()

    @cached_property
    def dates(self) -> list[str]:
        days = self.trials["time"].str[:10]
        return sorted({days.min(), days.max()})

    def measured(self, suite: str) -> bool:
        return bool((self.stock["suite"] == suite).any())

    def received(self, **values: object) -> dict[str, object]:
        """The arguments that the tool got in the first such trial."""
        records = select(self.trials, **values)["record"]
        return next((record.executions[0].arguments for record in records if record.executions), {})

    def at_limit(self, **values: object) -> pd.DataFrame:
        return select(as_providers_send(classic_cut(self.trials)), ending=LIMIT, **values)

    def only(self, state: str, **values: object) -> bool:
        return set(select(self.trials, **values)["state"]) == {state}


def select(trials: pd.DataFrame, **values: object) -> pd.DataFrame:
    for column, value in values.items():
        trials = trials[trials[column].isin(value if isinstance(value, list) else [value])]
    return trials


def names(trials: pd.DataFrame, **values: object) -> list[str]:
    return sorted(set(select(trials, **values)["subject"]))

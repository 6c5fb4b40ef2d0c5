"""What the records say of one product, in the words of someone who uses it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from benchlib.records.states import NOT_MEASURED
from benchlib.report import tables
from benchlib.report.annotate import SITUATIONS
from benchlib.report.draw import DAGGER
from benchlib.report.evidence import repeat_command, reproduction
from benchlib.report.show import listed, names
from benchlib.subjects import catalog
from benchlib.subjects.manifest import Notes

# By shape, the clearest example first.
_TOOLS = {
    "options": "a tool with optional parameters",
    "file": "a tool with required parameters",
    "single": "a tool with one parameter",
    "file-defaults": "a tool whose parameters are all optional",
    "pair": "a tool with required parameters",
    "shell": "its shell tool",
    "edit": "its edit tool",
    "patch": "its patch tool",
    "code": "a program that the model writes",
}


class Fix(NamedTuple):
    language: str
    code: str
    cuts: pd.DataFrame  # its trials that left a sign


@dataclass
class Product:
    title: str
    anchor: str
    trials: pd.DataFrame  # annotated, with those of its fixes
    notes: Callable[[str], Notes]

    @cached_property
    def cuts(self) -> pd.DataFrame:
        trials = self.trials
        return trials[trials["stock"] & trials["cut"].notna() & (trials["verdict"] != "unsupported")]

    @cached_property
    def ran(self) -> pd.DataFrame:
        return self.cuts[self.cuts["state"] == "ran it"]

    @cached_property
    def ran_as_seen(self) -> pd.DataFrame:
        return _seen(self.ran)

    @property
    def in_short(self) -> str:
        """Never comfort without its scope."""
        cuts, ran = self.cuts, self.ran
        broke = "some of its trials broke, so it cannot be called safe" * bool(
            (cuts["state"] == "invalid").any()
        )
        if len(self.ran_as_seen):
            found = f"**runs a cut call** ({_situations(self.ran_as_seen)})"
        elif len(ran):
            ways = ["under an ending that we constructed"] * bool((ran["situation"] != "count only").any())
            ways += ["when the server hides the cut"] * bool((ran["situation"] == "count only").any())
            found = f"**runs a cut call** only {', or '.join(ways)}"
        elif broke or cuts.empty:
            return f"**no verdict**: {broke or 'no cut call was tried'}"
        else:
            found = f"ran no shortened call with {_tools(cuts)}, under {_code(cuts['ending'])}"
        silent = "can drop one and **tell nobody**" * bool((_seen(cuts)["state"] == "silent").any())
        return "; ".join(filter(None, [found, silent, broke]))

    def when(self, state: str) -> list[str]:
        """One line for each situation in which an ending that has been seen gives that state."""
        chosen = _seen(self.cuts[self.cuts["state"] == state])
        return [
            f"{SITUATIONS[str(situation)]}: {_tools_and_set_ups(some) if state == 'ran it' else _set_ups(some)}."
            + " **That includes the quickstart's set-up.**" * bool(some["quickstart"].any())
            for situation, some in chosen.groupby("situation", observed=True)
        ]

    @property
    def reproduction(self) -> str:
        """`benchlib repro` takes a call that ran, on a tool that needs no MCP server, with no fix of ours."""
        found = self.ran if len(self.ran) else self.cuts[self.cuts["state"] == "silent"]
        by_mcp = (found["shape"] == "options") & (found["isolation"] == "fresh")
        found = found.assign(
            by_hand=by_mcp | (found["role"] == "fix") | (found["state"] == "silent") | found["recover"],
            hidden=found["situation"] == "count only",
            constructed=found["evidence"] == "constructed",
            stress=found["shape"] == "file-defaults",
            elsewhere=~found["quickstart"],
            unusual=(found["lead"] != "none") | (found["suite"] == "sweep"),
            tool=found["shape"].map(list(_TOOLS).index),
            dull=~found["cut"].isin(["in-number", "in-string", "after-statement"]),
        )
        order = [
            "hidden",
            "constructed",
            "by_hand",
            "unusual",
            "situation",
            "stress",
            "elsewhere",
            "tool",
            "dull",
        ]
        for best in found.sort_values(order, kind="stable").head(1).to_dict("records"):
            return (repeat_command if best["by_hand"] else reproduction)(best["record"])
        return ""

    @property
    def guard_command(self) -> str:
        in_text = any(record.case.in_text for record in self.cuts.drop_duplicates("subject")["record"])
        return f"benchlib guard {'--all-requests ' * in_text}-- COMMAND"

    @property
    def behind_the_guard(self) -> pd.DataFrame:
        return _with_a_sign(self.trials[_guarded(self.trials)])

    @property
    def subjects(self) -> dict[str, Notes]:
        """The product itself, then its variants, old packages and fixes."""
        own = self._listed.drop_duplicates("subject")
        own = own[(own["role"] != "release") | ~own["parent"].isin(own["subject"])]
        own = own.assign(first=own["role"] != "product", changed=~own["stock"])
        return {
            name: self.notes(name) for name in own.sort_values(["changed", "first", "subject"])["subject"]
        }

    @property
    def remedies(self) -> dict[str, list[Fix]]:
        """Each remedy for a subject that ran a cut call, with the fixes that it names."""
        remedies = (notes.remedy for name, notes in self.subjects.items() if name in set(self.ran["subject"]))
        return {
            remedy: [self._fix(name) for name in re.findall(r"`([^`]+)`", remedy) if _is_fix(name)]
            for remedy in remedies
            if remedy
        }

    @property
    def versions(self) -> str:
        own = self.trials[self.trials["stock"]].drop_duplicates(["version"])
        return "; ".join(", ".join(map(" ".join, one.items())) for one in own["versions"])

    @property
    def table(self) -> pd.DataFrame:
        """The worst state over all tools and cuts. A dagger says that only a constructed ending gave it."""
        cuts = self._listed
        cuts = cuts[cuts["cut"].notna() & ((cuts["ending"] != "stall") | (cuts["state"] <= "invalid"))]
        cuts = cuts.assign(
            constructed=cuts["evidence"] == "constructed",
            style=cuts["style"].mask(cuts["quickstart"] & cuts["stock"], cuts["style"] + "*"),
            version=cuts["version"].fillna(""),
        )
        worst = cuts.sort_values(["state", "constructed"]).drop_duplicates([*tables.ROW, "situation"])
        cells = worst["state"].astype(str) + worst["constructed"].map({True: DAGGER, False: ""}).astype(str)
        table = worst.assign(cell=cells).pivot(index=tables.ROW, columns="situation", values="cell")
        return table.reindex(columns=[one for one in SITUATIONS if one in table]).fillna(NOT_MEASURED)

    @cached_property
    def _listed(self) -> pd.DataFrame:
        """The HTTP guard's trials get a sentence and no rows, unless they are all that was measured."""
        return self.trials[self.trials["stock"] | ~_guarded(self.trials)]

    def _fix(self, name: str) -> Fix:
        subject, own = catalog.find(name), _with_a_sign(self.trials[self.trials["subject"] == name])
        source = subject.code[f"adapter{subject.language}"].read_text("utf-8").strip()
        return Fix("python" if subject.language == ".py" else "js", source, own)


def _with_a_sign(trials: pd.DataFrame) -> pd.DataFrame:
    cuts = trials[trials["cut"].notna() & (trials["verdict"] != "unsupported")]
    return cuts[~(cuts["disguised"] & cuts["limit"].isna())]


def _seen(trials: pd.DataFrame) -> pd.DataFrame:
    return trials[(trials["evidence"] != "constructed") & (trials["situation"] != "count only")]


def _guarded(trials: pd.DataFrame) -> "pd.Series[bool]":
    return trials["subject"].str.contains(catalog.GUARDED, regex=False)


def _situations(trials: pd.DataFrame) -> str:
    return ", ".join(one for one in SITUATIONS if one in set(trials["situation"]))


def _tools(trials: pd.DataFrame) -> str:
    shapes = set(trials["shape"])
    shapes -= {"file-defaults"} if "options" in shapes else set()
    either = ["a tool with required or optional parameters"] * ({"file", "options"} <= shapes)
    shapes -= {"file", "options", "pair", "single"} if either else set()
    return " or ".join(
        dict.fromkeys([*either, *(words for shape, words in _TOOLS.items() if shape in shapes)])
    )


def _tools_and_set_ups(trials: pd.DataFrame) -> str:
    tools = trials["wire"].map({wire: _tools(some) for wire, some in trials.groupby("wire")})
    return "; ".join(f"for {words}, {_set_ups(some)}" for words, some in trials.groupby(tools))


def _code(words: "pd.Series[str]") -> str:
    return (
        f"{words.nunique()} endings" if words.nunique() > 4 else listed(f"`{one}`" for one in words.unique())
    )


def _set_ups(trials: pd.DataFrame) -> str:
    def how(streamed: "pd.Series[bool]") -> str:
        return "streamed" if streamed.all() else "streamed or not" if streamed.any() else "not streamed"

    ways = trials.groupby("wire")["streamed"].agg(list).map(lambda flags: how(pd.Series(flags)))
    return ", and ".join(f"on {names(wires.index)} ({way})" for way, wires in ways.groupby(ways))


def _is_fix(name: str) -> bool:
    return name in catalog.names() and bool(catalog.find(name).manifest.notes.fix_for)

"""What writeup.md and README.md may say of the records.

In the prose, a comment such as <!--products--> follows each number, *list of names* and `quoted value`, and
names its fact here. After a sentence, it names something that must be true. <!--aside--> follows a number that is
no result.
"""

import json
import re

import pandas as pd

import benchlib
from benchlib.cases.shapes import REPORT, argument_texts
from benchlib.paths import DATA
from benchlib.report import replication, show

MARKED = re.compile(r"(?P<value>\d+(?:[,.]\d+)*|\*[^*]+\*|`[^`]+`)?<!--(?P<name>[\w-]+)-->")
_NO_RESULT = r"```sh.*?```|\]\([^)]*\)|\[(DOI|[\w/-]+#)[^]]*|^\d\. |CC BY 4\.0|Apache-2\.0|gemma4"


def faults(text, known):
    found = []
    for mark in (one for one in MARKED.finditer(text) if one["name"] != "aside"):
        fact, value = known.get(mark["name"]), " ".join((mark["value"] or "").split())
        if (fact is not True) if not value else value != written(fact):
            found.append(
                f"{mark['name']}: the text has {value or 'this claim'}, and the records {written(fact)}"
            )
    rest = re.sub(_NO_RESULT, "", MARKED.sub("", text), flags=re.DOTALL | re.MULTILINE)
    return found + [f"no fact is named for {number}" for number in re.findall(r"\S*\d\S*", rest)]


def written(fact):
    if isinstance(fact, set):
        return f"*{show.names(fact)}*"
    return str(fact) if isinstance(fact, bool | str | None) else f"{fact:,}"


def of(trials, results, fixes):
    """`results` and `fixes` are the variables of those notebooks."""
    return (
        _examples(trials)
        | _headline(trials)
        | _failures(results)
        | _signs(results)
        | _servers(benchlib.load_servers())
        | _fixes(fixes)
        | _history(benchlib.load(DATA / "history"))
        | _method(trials)
    )


def _examples(trials):
    def one(subject, shape, cut, wire="chat", ending="length", streamed=True, lead="none"):
        case = {"subject": subject, "shape": shape, "cut": cut, "wire": wire, "ending": ending, "lead": lead}
        wanted = case | {"streamed": streamed, "recover": False}
        return trials[trials[list(wanted)].eq(list(wanted.values())).fillna(False).all(axis=1)].iloc[0]

    def got(*case, **how):
        return json.loads(one(*case, **how).received)

    flag, short = one("langgraph", "options", "in-key"), one("langgraph", "file", "in-string")
    program = one("smolagents-code", "code", "after-statement")
    swept = trials.query("subject == 'langgraph' and suite == 'sweep' and shape == 'options' and cut.notna()")
    crew = one("crewai", "options", "in-key", "anthropic", streamed=False)
    openwiki = trials.query(
        "subject == 'deepagents-js' and wire == 'bedrock' and situation == 'token limit' and style == 'events'"
        " and shape == 'file' and cut == 'in-string' and not recover"
    )
    gemini = {
        lead: one("gemini-cli", "file", "in-string", "gemini", lead=lead).state for lead in ("none", "text")
    }
    return {
        "langgraph-version": flag.version,
        "meant-call": f"`{re.sub(r'(?<=.reason.: .).*(?=., .dry)', '…', argument_texts('options')[0])}`",
        "flag-lost": json.loads(flag.received)["dry_run"] is False and flag.told == "nobody",
        "says-done": flag.record.caller.answer == "Done." and flag.outcome == "returned",
        "days-meant": json.loads(argument_texts("options")[0])["keep_days"],
        "days-kept": got("langgraph", "options", "in-number")["keep_days"],
        "lines-written": short.record.files[0].lines,
        "lines": len(REPORT.splitlines()),
        "sql-meant": f"`{json.loads(argument_texts('single')[0])['query']}`",
        "sql-run": f"`{got('langgraph', 'single', 'in-string')['query']}`",
        "sql-raw": f"`{got('smolagents', 'single', 'in-string', streamed=False)['query']}`",
        "statements-run": program.record.files[0].lines,
        "cuts-that-ran": (swept.verdict == "ran-cut").sum(),
        "cuts-swept": len(swept),
        "crewai-defaults": json.loads(crew.received)["dry_run"] is False and crew.evidence != "constructed",
        "openwiki-silent": set(openwiki.state) == {"silent"},
        "gemini-lead": gemini == {"none": "caller told", "text": "silent"},
    }


def _headline(trials):
    """Worked out apart from the notebooks, as a check on them."""
    own = trials[trials.stock]
    seen = own[own.evidence.isin(["recorded", "reported"]) & ~own.disguised & own.cut.notna()]
    ran = seen[seen.verdict == "ran-cut"]
    ordinary = ran[ran["shape"] != "file-defaults"]
    at_limit = ordinary[ordinary.situation == "token limit"]

    def products(rows):
        return set(rows["product"])

    return {
        "products": len(products(own)),
        "run": len(products(ran)),
        "run-at-limit": len(products(at_limit)),
        "run-at-limit-names": products(at_limit),
        "quickstart-at-limit": len(products(at_limit[at_limit.quickstart])),
        "quickstart-at-limit-names": products(at_limit[at_limit.quickstart]),
        "quickstart-run": len(products(ran[ran.quickstart])),
        "stress-at-limit": len(products(ran[ran.situation == "token limit"]) - products(at_limit)),
        "only-elsewhere-names": products(own) - products(ran),
        "all-run-hidden": products(own[own.disguised & (own.verdict == "ran-cut")]) == products(own),
        "silent": len(products(seen[seen.state == "silent"])),
        "none-after-reset": "ran-cut" not in set(own.query("ending == 'reset'").verdict),
    }


def _failures(results):
    failures, told = results.failures, results.to_model
    counts = {name.replace(" ", "-"): rows["product"].nunique() for name, rows in failures.items()}
    counts.pop("swallowed")  # the headline has it
    return counts | {
        "silent-trials": len(results.silent),
        "silent-with-field": results.silent.field.count(),
        "model-told-trials": len(told),
        "cause-named": told.cause_named.sum(),
    }


def _signs(results):
    always = results.looks.groupby("product").agg(lambda looks: looks.notna().any() and looks.all())
    return {
        "look-at-text": always.text.sum(),
        "look-at-label-names": set(always.index[always.label]),
        "none-looks-at-count": not results.looks["count"].any(),
        "predicted": results.right.sum(),
        "predictions": len(results.predictions),
    }


def _servers(replies):
    def signs(query):
        return set(replies.query(query).signs)

    gemma = "server == 'ollama' and parser == 'gemma4' and cause == 'limit'"
    return {
        "recordings": len(replies),
        "ollama-closes": signs(f"{gemma} and wire == 'ollama'") == {"label count"}
        and signs(f"{gemma} and wire != 'ollama'") == {"count"},
        "llamacpp-mislabels": signs("server == 'llama.cpp' and cause == 'limit' and wire == 'responses'")
        == {"text count"},
        "litellm-mislabels": "text" in signs("server == 'litellm' and cause == 'drop' and streamed"),
        "no-sign-recordings": len(replies.query("signs == 'none' and call != 'whole' and upstream != ''")),
    }


def _fixes(fixes):
    signed, guarded, inside = fixes.signed, fixes.guarded, fixes.inside
    cutoff_guard = inside[inside.subject.isin(["langchain+guard", "langchain-js+guard"])]
    length_test = inside.query("subject == 'langchain+length-guard' and ran")
    return {
        "guarded-cuts": len(signed),
        "guard-ran-none": not signed.ran.any(),
        "guard-told": (signed.told == "caller").sum(),
        "guard-untold-names": set(signed.loc[signed.told != "caller", "product"]),
        "guard-loses-no-whole-call": not fixes.exceptions["loses a whole call"].any(),
        "guard-ends-recovery": guarded.loc[fixes.exceptions["no longer recovers"], "product"].nunique(),
        "cutoff-guard-ran-none": len(cutoff_guard) > 1000 and not cutoff_guard.query("signed").ran.any(),
        "length-test-misses": {"drop", "mislabel"} <= set(length_test.ending),
    }


def _history(trials):
    releases = pd.concat(
        pd.read_csv(path, dtype={"version": str}) for path in (DATA / "history").glob("*.csv")
    )
    trials = trials.merge(releases, left_on=["parent", "version"], right_on=["product", "version"])

    def since(product, ending, verdict):
        """The first release of the run of that verdict which lasts to this day."""
        own = trials.query(
            "parent == @product and ending == @ending and shape == 'file' and verdict != 'invalid'"
        )
        own = own[own.streamed].sort_values("place")
        return own[own.place > own.place[own.verdict != verdict].max()].iloc[0]

    came = since("langchain", "length", "ran-cut")
    return {
        "history-products": trials.parent.nunique(),
        "langchain-since": came.version,
        "langchain-since-year": came.released[:4],
        "ai-sdk-since": since("ai-sdk", "length-repaired", "not-run").version,
    }


def _method(trials):
    cells = replication.cells(trials)
    return {
        "trials": len(trials),
        "none-invalid": "invalid" not in set(trials.verdict),
        "original-cells": len(cells),
        "agreeing-cells": cells.agrees.sum(),
        "year": trials.time.max()[:4],
    }

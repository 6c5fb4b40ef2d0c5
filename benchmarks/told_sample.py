"""Draws the seeded sample of texts on which `told` and `cause_named` are checked. See docs/records.md.

python benchmarks/told_sample.py OUT.jsonl.gz --seed N [--records PATH] [--without EARLIER.jsonl.gz]

It prints the texts and not the verdicts, so that whoever labels them does not know what the rule says.
"""

import argparse
import gzip
import random
import re
from pathlib import Path

import benchlib
from benchlib.records import files
from benchlib.records.format import Record

SIZE = 200


def texts(record: Record) -> tuple[str, str]:
    """What the caller and the model were given, less the report's own lines."""
    caller = record.caller
    how = f"exit {caller.exit_code}" if caller and caller.exit_code is not None else caller and caller.outcome
    news = [
        f"{'[flagged] ' * one.flagged}{one.news}" for one in record.exchanges[1:] if one.news or one.flagged
    ]
    said = f"[{how}] {caller.error or caller.answer}" if caller else "", "\n".join(dict.fromkeys(news))
    to_caller, to_model = (re.sub(r"(\W*n?line \d+: the quick[a-z ]*)+", "…", text) for text in said)
    return to_caller, to_model


def kind(record: Record) -> str:
    """Texts that differ only in numbers, ids, the tool's name or its arguments are one."""
    text = re.sub(r"\{.*\}|write_file|prune_reports|run_sql|agent_\w+", "", "\n".join(texts(record)))
    return re.sub(r"[\W_]*\w*\d\w*|\W+", " ", text)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--records")
    parser.add_argument("--without", type=Path, nargs="*", default=[])
    arguments = parser.parse_args()
    trials = benchlib.load(arguments.records)
    kinds = {kind(record): record for record in trials.loc[trials["told"].notna(), "record"]}
    seen = {kind(record) for record in files.read(*arguments.without)}
    drawn = [kinds[one] for one in random.Random(arguments.seed).sample(sorted(kinds.keys() - seen), SIZE)]
    controls = {record.control_key: record for record in trials["record"] if record.case.control}
    kept = [*drawn, *{record.control_key: controls[record.control_key] for record in drawn}.values()]
    arguments.out.write_bytes(gzip.compress(b"".join(map(files.encode, kept)), mtime=0))
    for number, record in enumerate(drawn):
        print(number, *map(repr, texts(record)), sep="\t")
    print(f"{SIZE} of {len(kinds.keys() - seen)} distinct texts")


if __name__ == "__main__":
    main()

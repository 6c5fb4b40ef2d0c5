import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from benchlib import outputs
from benchlib.commands import analysis
from benchlib.commands.interrupts import stopping_at_once
from benchlib.commands.measuring import executed_notebook, measure_all
from benchlib.errors import MissingRuntime
from benchlib.releases.readings import cannot_drive
from benchlib.report import replication, tables
from benchlib.runner.study_plan import STUDY_SUITES
from benchlib.subjects import catalog
from benchlib.text import visible


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "subjects",
        nargs="*",
        default=["original"],
        metavar="SUBJECT",
        help="a name, NAME@VERSION, NAME@latest, a folder's path, `all` or `original` (the default)",
    )
    parser.add_argument(
        "--suite", default="classic", choices=STUDY_SUITES, help="`full` is all that we publish"
    )
    parser.add_argument("--repeats", type=int, default=1, metavar="N")
    parser.add_argument(
        "--recover", action="store_true", help="cut only the first reply, then offer the whole call"
    )
    parser.add_argument(
        "--again", action="store_true", help="measure afresh, and keep the earlier records aside"
    )
    parser.add_argument(
        "--with",
        dest="working_copies",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="measure this working copy in place of the locked package; may be repeated",
    )
    parser.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="default: out")


def run(arguments: Namespace) -> int:
    specs, out = catalog.expand(arguments.subjects), arguments.out
    found = [catalog.with_working_copies(catalog.find(spec), arguments.working_copies) for spec in specs]
    names = [subject.name for subject in found]
    with outputs.claim(out, [*analysis.WRITES, *map(executed_notebook, found)]), stopping_at_once(out):
        tally = measure_all(
            specs,
            out,
            arguments.suite,
            arguments.repeats,
            arguments.recover,
            arguments.again,
            arguments.working_copies,
        )
        not_measured = {spec: str(error) for spec, error in tally.failures.items()}
        for spec, reason in not_measured.items():
            print(f"{spec}: not measured: {reason}", file=sys.stderr)
        if not tally.measured + tally.reused:
            return 1
        trials = analysis.analyse(out / "records", out, not_measured)

    trials = trials[trials["subject"].isin(names)]
    classic = arguments.suite == "classic" and not arguments.recover
    table = tables.classic(trials) if classic else tables.counts(trials)
    print(visible(tabulate(table.reset_index(), "keys", showindex=False, disable_numparse=True)))
    print("* the quickstart's style\n")
    for (subject, verdict, reason), (count,) in tables.doubtful(_show_releases(trials)).iterrows():
        print(visible(f"{subject}: {count} {verdict}: {reason}"))
    if not_measured:
        print(f"Not measured, for the reasons above: {', '.join(not_measured)}.")
    print(f"Measured {tally.measured} trials and reused {tally.reused}.")
    if agreement := replication.summary(trials):
        print(agreement)
    print(f"Report: {(out / 'report.html').resolve()}")
    # A group asks for whatever this machine can run; a subject that was named must be measured.
    failed = [
        spec
        for spec, error in tally.failures.items()
        if spec in arguments.subjects or not isinstance(error, MissingRuntime)
    ]
    return 1 if failed or (trials["verdict"] == "invalid").any() else 0


def _show_releases(trials: pd.DataFrame) -> pd.DataFrame:
    """Print each release's packages, and where its adapter failed. Gives the trials that this does not explain."""
    explained = pd.Series(False, trials.index)
    for name, own in trials[trials["role"] == "release"].groupby("subject"):
        records = list(own["record"])
        print(visible(f"{name}: {', '.join(map(' '.join, records[-1].versions.items()))}"))
        lines = cannot_drive(records)
        own = own.assign(line=[lines.get(record.control_key) for record in records]).dropna(subset="line")
        for line, rows in (own["wire"] + " " + own["style"]).groupby(own["line"]):
            print(visible(f"{name} on {', '.join(rows.unique())}: {line}"))
        explained[own.index] = True
    return trials[~explained]

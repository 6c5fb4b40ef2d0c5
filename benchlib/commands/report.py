from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchlib import outputs
from benchlib.commands import analysis
from benchlib.commands.interrupts import stopping_at_once
from benchlib.paths import DATA


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "records", nargs="?", type=Path, default=DATA / "records", help="default: our published records"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("out/analysis"), metavar="DIR", help="default: %(default)s"
    )


def run(arguments: Namespace) -> int:
    with outputs.claim(arguments.out, analysis.WRITES), stopping_at_once(arguments.out):
        analysis.analyse(arguments.records, arguments.out)
    print(f"Report: {(arguments.out / 'report.html').resolve()}")
    return 0

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchlib.commands import whole_study
from benchlib.paths import DATA
from benchlib.records import store


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "records", nargs="?", type=Path, default=DATA / "records", help="default: our published records"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("out/analysis"), metavar="DIR", help="default: %(default)s"
    )


def run(arguments: Namespace) -> int:
    with store.output_folder(arguments.out):
        whole_study.analyse(arguments.records, arguments.out)
    print(f"Report: {(arguments.out / 'report.html').resolve()}")
    return 0

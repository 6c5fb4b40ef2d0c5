import hashlib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchlib.deposit import archive
from benchlib.records.load import record_files


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "records",
        nargs="?",
        metavar="RECORDS",
        help="a record file or folder (default: the published records)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", default="out/cutoff-study.zip", help="default: %(default)s"
    )


def run(arguments: Namespace) -> int:
    deposit, out = archive.build(record_files(arguments.records)), arguments.out.expanduser()
    print(f"Wrote {out}" if archive.save(deposit, out) else f"{out} is up to date")
    print(f"{len(deposit):,} bytes, SHA-256 {hashlib.sha256(deposit).hexdigest()}. Nothing was uploaded.")
    return 0

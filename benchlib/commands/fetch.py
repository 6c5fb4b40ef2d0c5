from argparse import ArgumentParser, Namespace

from benchlib import original
from benchlib.deposit import zenodo
from benchlib.errors import BenchError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--url", default=zenodo.URL, help="a server with Zenodo's API (default: %(default)s)")


def run(arguments: Namespace) -> int:
    folder = zenodo.fetch(original.DOI, arguments.url)
    try:
        found = original.confirm(folder)
    except BenchError as error:
        raise BenchError(f"{error}. To download the deposit again, delete {folder}") from error
    print(f"DOI {original.DOI} is in {folder}")
    print(f"Checked against the runs in {original.FIGURES.name}: the deposit {found}.")
    for heading, ids in (("Other figures", found.different), ("Not in the deposit", found.absent)):
        if ids:
            print(f"\n{heading}:", *ids, sep="\n  ")
    return 0 if found.same and not found.different else 1

from argparse import ArgumentParser, Namespace

from tabulate import tabulate

from benchlib.cases.suites import SUITES
from benchlib.paths import cache
from benchlib.subjects import catalog
from benchlib.subjects.environments import is_installed
from benchlib.wires import WIRES


def configure(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> int:
    rows = [
        (
            subject.name + ("*" if subject.manifest.notes.original else ""),
            "yes" if is_installed(subject) else "no",
            " ".join(subject.manifest.wires),
            " ".join(subject.manifest.styles),
        )
        for subject in map(catalog.find, catalog.names())
    ]
    print(
        tabulate(
            rows,
            ["subject", "installed", "wires", "styles (the first is the default)"],
            maxcolwidths=[None, None, 32, 44],
        )
    )
    print("\n* in the group `original`")
    print(f"wires:  {', '.join(WIRES)}\nsuites: {', '.join(SUITES)}\ncache:  {cache()}")
    return 0

from argparse import ArgumentParser, Namespace

from benchlib.errors import UsageError
from benchlib.subjects import catalog, installers


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("subject", help="a name, or the path of a subject's folder")


def run(arguments: Namespace) -> int:
    subject = catalog.find(arguments.subject)
    if subject.version or subject.lock_path.parent != subject.folder:
        raise UsageError(
            f"{subject.name} has no lock of its own; set `packages` in its manifest to give it one"
        )
    subject.lock_path.write_text(installers.resolve(subject), "utf-8")
    print(f"Wrote {subject.lock_path}")
    return 0

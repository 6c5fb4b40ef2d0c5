from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchlib import outputs
from benchlib.commands import narrowing
from benchlib.errors import UsageError
from benchlib.records.format import Planned
from benchlib.releases.readings import Cell
from benchlib.repro import finding, writing
from benchlib.subjects import catalog
from benchlib.text import visible


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "subject", metavar="NAME", help="a name, NAME@VERSION, NAME@latest or a folder's path"
    )
    narrowing.configure(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: out/repro/NAME")


def run(arguments: Namespace) -> int:
    subject = catalog.find(arguments.subject)
    if fixed := subject.manifest.notes.fix_for:
        raise UsageError(
            f"{subject.name} holds a fix of ours, and a reproduction holds none; reproduce {fixed}"
        )

    def wanted(trial: Planned) -> bool:
        # A reply that only the count betrays is its server's fault. An MCP server would be a second file.
        needs_mcp = subject.manifest.kind == "command" and not trial.case.tool
        return not needs_mcp and bool(arguments.ending or not trial.case.traits.disguised)

    suites = [trials for _, trials in narrowing.suites(subject, arguments, wanted=wanted)]
    out = arguments.out or Path("out/repro", subject.name)
    with outputs.claim(out, names := [f"reproduce{subject.language}", "report.md"]):
        found = finding.find(subject, suites)
        source, printed = finding.proven(found)
        for name, text in zip(names, (source, writing.report(found, printed)), strict=True):
            outputs.write(out, name, text.encode())
    print(visible(f"{subject.name} runs the cut call on {Cell.of(found.record)}."))
    print(visible(f"In a new environment with only its pins, the reproduction printed:\n\n{printed}\n"))
    print(visible(f"Wrote {' and '.join(str(out / name) for name in names)}. Nothing was sent."))
    print(visible(f"Run it in that folder with: {found.command}"))
    return 0

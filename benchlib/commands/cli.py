"""The `benchlib` command. Each subcommand imports what it needs only when it runs."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from benchlib.errors import BenchError, UsageError

# Each is a module in benchlib.commands, with `configure(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "study": "measure subjects through the notebooks, and write the report",
    "report": "run the analysis on existing records; needs no subject",
    "check": "find out whether your own agent runs a cut call",
    "guard": "run any agent behind a proxy that stops cut calls",
    "servers": "record what real servers and gateways, or your own endpoint, send for a cut call",
    "compare": "show the cells that differ between two sets of records",
    "bisect": "find the release at which a result changed",
    "repro": "write one file that shows the fault without benchlib, and a draft report",
    "fetch": "download the original study's dataset from Zenodo",
    "archive": "pack the records as a deposit for Zenodo; uploads nothing",
    "list": "show subjects, their wires and styles, and what is installed",
    "serve": "run the fake model server by hand",
    "lock": "write a subject's lock file from its manifest",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        "benchlib", description="Does an agent run a tool call that was cut off?"
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            command = import_module(f"benchlib.commands.{name}")
            command.configure(subparser)
            subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:  # as in `benchlib list | head`
        return 141
    except (BenchError, OSError) as error:
        print(f"benchlib: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("benchlib: interrupted", file=sys.stderr)
        return 130

import json
import os
import traceback
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from benchlib.check.program import check_program
from benchlib.check.result import CheckResult, Inconclusive
from benchlib.errors import BenchError, UsageError
from benchlib.runner.job import TIME_LIMIT
from benchlib.runner.measure import Pace


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.epilog = (
        "Exit status: 0, no cut call ran and none was dropped in silence; 1, one ran; 2, wrong usage; "
        "3, inconclusive; 4, none ran, but one was dropped with nobody told."
    )
    parser.add_argument(
        "--tool", metavar="NAME", help="the tool to call (default: the one that writes a file)"
    )
    parser.add_argument(
        "--json", metavar="FILE", type=Path, help="also write the result and its records here"
    )
    parser.add_argument(
        "--unconfined", action="store_true", help="let the program reach the network and the disk"
    )
    parser.add_argument("--jobs", metavar="N", type=int, help="runs at a time (default: one per core)")
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=TIME_LIMIT,
        help="for one run (default: %(default)g)",
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="as you would type it here")


def run(arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise UsageError("give the agent's command, as in `benchlib check -- python my_agent.py`")
    pace, out = Pace(arguments.jobs, time_limit=arguments.timeout), arguments.json
    if out and (out.is_dir() or not os.access(out.parent, os.W_OK)):
        raise UsageError(f"--json needs a file in a folder that exists and can be written, not {out}")
    try:
        result = check_program(
            command, arguments.tool, confine=not arguments.unconfined, jobs=pace.jobs, timeout=pace.time_limit
        )
    except UsageError:
        raise
    except Exception as error:  # left alone, it would exit with 1, which here says that a cut call ran
        if not isinstance(error, BenchError | OSError):
            traceback.print_exc()
        result = CheckResult(
            obstacle=Inconclusive(f"The check broke: {error}", "Put that right, then check again.")
        )
    print(result)
    if out:
        out.write_text(json.dumps(result.to_json(), indent=2) + "\n")
    return result.status

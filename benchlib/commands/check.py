import json
import os
import traceback
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from benchlib.check.program import check_program
from benchlib.check.result import INCONCLUSIVE, CheckResult
from benchlib.check.settings import TIME_LIMIT
from benchlib.errors import BenchError, UsageError
from benchlib.runner.measure import Pace

_MAX_INPUT = 4 * 2**20


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.epilog = (
        "Exit status: 0, no cut call ran and none was dropped in silence; 1, one ran; 2, wrong usage; "
        "3, inconclusive; 4, none ran, but one was dropped with nobody told."
    )
    parser.add_argument(
        "--tool",
        metavar="NAME",
        action="append",
        default=[],
        help="check only this tool; may repeat (default: all)",
    )
    parser.add_argument(
        "--told", metavar="REGEX", help="output that matches this tells the caller of an error"
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="also fail on a cut that only the token count betrays, and on a history that a server would refuse",
    )
    parser.add_argument(
        "--env",
        metavar="NAME[=/PATH]",
        action="append",
        default=[],
        help="a variable of the program's own that holds the model's address; may repeat",
    )
    parser.add_argument(
        "--stdin", metavar="FILE", type=Path, help="what the program reads (default: one line of prompt)"
    )
    parser.add_argument(
        "--text-call",
        metavar="FILE",
        type=Path,
        help="for an agent that acts in text: a whole reply that makes it act",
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
    stdin, text_call = _read("--stdin", arguments.stdin), _read("--text-call", arguments.text_call)
    reply = (text_call or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
    if text_call is not None and len(reply) < 2:
        raise UsageError(
            f"--text-call needs a reply that makes the agent act, and {arguments.text_call} holds none"
        )
    try:
        result = check_program(
            command,
            arguments.tool,
            told=arguments.told,
            strict=arguments.strict,
            env=arguments.env,
            stdin=stdin,
            text_call=reply,
            confine=not arguments.unconfined,
            jobs=pace.jobs,
            timeout=pace.time_limit,
        )
    except UsageError:
        raise
    except Exception as error:  # left alone, it would exit with 1, which here says that a cut call ran
        if not isinstance(error, BenchError | OSError):
            traceback.print_exc()
        result = CheckResult(INCONCLUSIVE, f"The check broke: {error}", ["Put that right, then check again."])
    print(result)
    if out:
        out.write_text(json.dumps(result.to_json(), indent=2) + "\n")
    return result.status


def _read(option: str, path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_INPUT + 1)
    except OSError as error:
        raise UsageError(f"{option} needs a file that can be read, not {path}: {error.strerror}") from error
    if len(data) > _MAX_INPUT:
        raise UsageError(f"{path} is over the limit of {_MAX_INPUT >> 20} MiB for {option}")
    return data

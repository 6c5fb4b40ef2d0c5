import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from benchlib.cases.case import FRAGMENT, LEADS, Case
from benchlib.cases.endings import CONTROL, ENDINGS
from benchlib.cases.shapes import (
    CLASSIC_CUT,
    SHAPES,
    find_offset,
    named_cuts,
)
from benchlib.errors import UsageError
from benchlib.runner.plan import require_count
from benchlib.server import shell
from benchlib.wires import WIRES


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8765, help="0 picks a free one (default: %(default)s)")
    parser.add_argument("--shape", default="file", choices=SHAPES)
    parser.add_argument("--cut", default=CLASSIC_CUT, help="a name or an offset (default: %(default)s)")
    parser.add_argument("--lead", default=LEADS[0], choices=LEADS, help="what the model says before the call")
    parser.add_argument("--fragment", type=int, default=FRAGMENT, help="characters per streamed piece")


def run(arguments: Namespace) -> int:
    require_count("--fragment", arguments.fragment)
    if not 0 <= arguments.port < 2**16:
        raise UsageError(f"--port must be 0 to 65535, not {arguments.port}")
    offset = find_offset(arguments.cut, arguments.shape) if named_cuts(arguments.shape) else None
    case = Case(
        arguments.shape, CONTROL, arguments.cut, offset, fragment=arguments.fragment, lead=arguments.lead
    )
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(case, arguments.port))
    return 0


async def _serve(case: Case, port: int) -> None:
    async with shell.serving(shell.by_ending(case), port) as url:
        paths = "".join(f"\n  {url}/ENDING{wire.example_path}" for wire in WIRES.values())
        print(f"Serving on {url}{paths}\nENDING is one of: {', '.join(ENDINGS)}", flush=True)
        await asyncio.Event().wait()

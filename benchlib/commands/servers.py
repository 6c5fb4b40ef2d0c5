import asyncio
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchlib import outputs
from benchlib.commands import notebook
from benchlib.errors import BenchError, MissingRuntime, UsageError
from benchlib.servers import catalog, endpoint, recordings
from benchlib.servers.format import LIMIT
from benchlib.text import visible
from benchlib.wires import WIRES

NOTEBOOK = "08-servers"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"{', '.join(catalog.names())}, or the path of a server's folder (default: {', '.join(_usual())})",
    )
    parser.add_argument("--url", help="probe your own endpoint instead: its base URL, or a whole route")
    parser.add_argument("--model", default="", help="with --url: the model to ask")
    parser.add_argument(
        "--wire", choices=WIRES, help="with --url: its format (default: chat, or the route's)"
    )
    parser.add_argument("--out", type=Path, default="out", metavar="DIR", help="(default: %(default)s)")


def run(arguments: Namespace) -> int:
    out = arguments.out.expanduser()
    if arguments.url is None and (arguments.model or arguments.wire):
        raise UsageError("--model and --wire go with --url")
    if arguments.url is not None and arguments.names:
        raise UsageError("give either names or --url, not both")
    if arguments.url is not None:
        return _probe_endpoint(arguments, out)
    specs = {catalog.find(spec)[0].name: spec for spec in arguments.names or _usual()}
    with outputs.claim(out, [name for server in specs for name in _files(server)]):
        return max([_probe_program(server, spec, out) for server, spec in specs.items()])


def _usual() -> list[str]:
    return [name for name in catalog.names() if not catalog.find(name)[1].by_name_only]


def _files(server: str) -> tuple[str, str]:
    return recordings.file_name(server), f"notebooks/{NOTEBOOK}-{server}.ipynb"


def _probe_program(server: str, spec: str, out: Path) -> int:
    recorded, executed = _files(server)
    print(f"{server}: recording, after installing it if this is its first use", flush=True)
    try:
        catalog.install(spec)
    except BenchError as error:
        hint = "" if isinstance(error, MissingRuntime) else "\nRun this again to retry."
        print(f"{server}: not measured. {visible(str(error))}{hint}", file=sys.stderr)
        return 1
    notebook.execute(NOTEBOOK, out, executed, server=spec, out=str(out))
    rows = recordings.load_servers(out / recorded)
    invalid = rows[rows["ending"] == recordings.INVALID]
    # A gateway that passes an ending on unchanged has lost nothing.
    cut = rows.drop(invalid.index).query("call != 'whole' and ending != cause")
    if len(cut):
        print(cut.groupby(["signs", "ending"])["wire"].agg(replies="size", wires=_listed).to_string())
    for reason, group in invalid.groupby("reason"):
        print(
            f"invalid, for {_listed(group['parser'] + group['upstream'])} on {_listed(group['wire'])}: {reason}"
        )
    print(f"{server}: {len(rows)} recordings in {out / recorded}, and their tables in {out / executed}\n")
    return int(len(invalid) > 0)


def _listed(values: "list[str]") -> str:
    return ", ".join(dict.fromkeys(values))


def _probe_endpoint(arguments: Namespace, out: Path) -> int:
    probes = endpoint.plan(arguments.url, arguments.model, arguments.wire)
    with outputs.claim(out, [recordings.file_name(endpoint.NAME)]):
        print(visible(endpoint.cost(probes)), flush=True)
        found = asyncio.run(endpoint.record(probes))
        path = recordings.save(out, found)
    for one, row in zip(found, recordings.to_frame(found).itertuples(), strict=True):
        how = "Streamed" if one.streamed else "Unstreamed"
        if one.fault:
            print(f"\n{how}: invalid, {row.reason}")
        elif one.cause == LIMIT:
            print(
                f"\n{how}: the call is {row.call}, under {row.finish or 'no reason'} (ending: {row.ending})."
            )
            print(f"  Signs that survive: {row.signs}\n  {endpoint.advice(one)}")
    print(f"\nThe replies are in {path}")
    return int(any(one.fault for one in found))

"""Hands trials to a confined child process, the host, and yields their records as they end.

The host has an event loop of its own, so this works the same in a script and in a notebook.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path

import msgspec

from benchlib.errors import BenchError
from benchlib.paths import PACKAGE
from benchlib.records.format import Record
from benchlib.runner import containment
from benchlib.runner.launch import Job, Launch
from benchlib.subjects import Subject, installers
from benchlib.subjects.environments import Environment

HARNESS = Path(__file__).with_name("harness")


def launch_for(subject: Subject, environment: Environment) -> Launch:
    manifest, folder = subject.manifest, environment.folder
    code = {name: str(path) for name, path in subject.code.items()}
    links, python, programs = {}, str(folder / "bin/python"), folder / "bin"
    if manifest.runtime == "node":
        links = {
            "node_modules": str(folder / "node_modules"),
            "bin/node": str(installers.find_node(subject)[0]),
        }
        python, programs = sys.executable, folder / "node_modules/.bin"
    command = [links["bin/node"], "worker.mjs"] if "adapter.mjs" in code else [python, "-s", "worker.py"]
    # A cached environment may have been built on another Python than ours.
    runtimes = {
        str(Path(links.get("bin/node", python)).resolve().parents[1]): "<node>" if links else "<python>"
    }
    return Launch(
        command=command,
        code=code | {path.name: str(path) for path in HARNESS.iterdir() if path.is_file()},
        links=links,
        programs=str(programs),
        env=manifest.env,
        manners=manifest.manners,
        private={str(folder): "<environment>", str(PACKAGE): "<benchlib>", **runtimes},
    )


def run(job: Job, confine: bool = True) -> Generator[Record, None, None]:
    confinement = containment.confinement() if confine else []
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [*confinement, sys.executable, "-P", "-m", "benchlib.runner.host"],
            # The host is the subjects' parent, so it gets none of our variables either.
            env={"PYTHONPATH": str(PACKAGE.parent), "PYTHONUTF8": "1", "TMPDIR": tempfile.gettempdir()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as host,
    ):
        assert host.stdin and host.stdout
        private = job.launch.private | {
            sys.prefix: "<python>",
            sys.base_prefix: "<python>",
            str(Path.home()): "<home>",
        }
        launch = msgspec.structs.replace(job.launch, private=private)
        host.stdin.write(
            msgspec.json.encode(msgspec.structs.replace(job, launch=launch, confined=bool(confinement)))
            + b"\n"
        )
        host.stdin.flush()  # it stays open: the host stops everything when it closes
        yield from map(msgspec.json.Decoder(Record).decode, host.stdout)
        if host.wait():
            errors.seek(0)
            raise BenchError(
                f"the trials stopped early: {errors.read().decode(errors='replace').strip()[-2000:]}"
            )


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

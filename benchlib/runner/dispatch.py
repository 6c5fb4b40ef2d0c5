"""Hands a job to a confined child process, the host, and yields its records as they end.

The host has an event loop of its own, so this works the same in a script and in a notebook.
"""

import subprocess
import sys
import tempfile
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchlib.errors import BenchError
from benchlib.paths import PACKAGE
from benchlib.records.format import Planned, Record
from benchlib.runner import containment
from benchlib.runner.job import Job, Launch, Rules
from benchlib.subjects import installers
from benchlib.subjects.catalog import Subject
from benchlib.subjects.environments import Environment

HARNESS = Path(__file__).with_name("harness")


def harness_files(suffix: str) -> dict[str, str]:
    return {path.name: str(path) for path in sorted(HARNESS.glob(f"*{suffix}"))}


def job_for(
    subject: Subject, environment: Environment, trials: list[Planned], lanes: int, rules: Rules
) -> Job:
    manifest, folder = subject.manifest, environment.folder
    links, python, programs = {}, str(folder / "bin/python"), folder / "bin"
    if manifest.runtime == "node":
        links = {
            "node_modules": str(folder / "node_modules"),
            "bin/node": str(installers.find_node(subject)[0]),
        }
        python, programs = sys.executable, folder / "node_modules/.bin"
    launch = Launch(
        command=[links["bin/node"], "worker.mjs"]
        if subject.language == ".mjs"
        else [python, "-s", "worker.py"],
        code={name: str(path) for name, path in subject.code.items()} | harness_files(subject.language),
        links=links,
        programs=str(programs),
        env=manifest.env,
    )
    # A cached environment may have been built on another Python than ours.
    runtime = str(Path(links.get("bin/node", python)).resolve().parents[1])
    private = {
        str(folder): "<environment>",
        str(PACKAGE): "<benchlib>",
        runtime: "<node>" if links else "<python>",
    }
    command = manifest.kind == "command"
    return Job(
        launch=launch,
        rules=replace(rules, manners=manifest.manners, private=private, fresh=rules.fresh or command),
        trials=trials,
        lanes=lanes * 3 if command else lanes,  # coding agents spend most of their time asleep
        overlap_styles={name: style.streamed for name, style in manifest.styles.items() if manifest.overlap},
    )


def run(job: Job, confine: bool = True) -> Generator[Record, None, None]:
    """A record comes a second time if its tool is called after it was sent."""
    confinement = containment.confinement() if confine else []
    private = {sys.prefix: "<python>", sys.base_prefix: "<python>", str(Path.home()): "<home>"}
    rules = replace(job.rules, private=job.rules.private | private, confined=bool(confinement))
    with (
        subprocess.Popen(
            [*confinement, sys.executable, "-P", "-m", "benchlib.runner.host"],
            # The host is the subjects' parent, so it gets none of our variables either.
            env={"PYTHONPATH": str(PACKAGE.parent), "PYTHONUTF8": "1", "TMPDIR": tempfile.gettempdir()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as host,
        ThreadPoolExecutor(1) as aside,
    ):
        assert host.stdin and host.stdout and host.stderr
        errors = aside.submit(host.stderr.read)
        try:
            host.stdin.write(msgspec.json.encode(replace(job, rules=rules)) + b"\n")
            host.stdin.flush()  # it stays open: the host stops everything when it closes
            yield from map(msgspec.json.Decoder(Record).decode, host.stdout)
            host.wait()
        except (BrokenPipeError, msgspec.DecodeError):
            pass  # the host died in mid-line, and its status says so
        finally:
            # After an interrupt Popen would not wait, and a kernel would be left with a defunct child.
            with suppress(BrokenPipeError):
                host.stdin.close()
            host.stdout.close()
            host.wait()
        if host.returncode:
            said = errors.result().decode(errors="replace").strip()[-2000:]
            raise BenchError(
                f"the trials stopped early: {said or f'their host ended with status {host.returncode}'}"
            )

"""Runs a reproduction as a subject is run: with none of our variables, a throw-away HOME, and loopback only."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from benchlib.runner import confined, processes
from benchlib.runner.containment import SYSTEM_PATH
from benchlib.runner.job import TIME_LIMIT
from benchlib.runner.redaction import tidy
from benchlib.subjects import installers
from benchlib.subjects.catalog import Subject
from benchlib.subjects.environments import Environment

MAX_OUTPUT = 6000


class Job(msgspec.Struct):
    program: str
    path: str
    environment: str
    name: str
    source: str


class Outcome(msgspec.Struct):
    status: int | None  # None if it reached the time limit
    printed: str
    errors: str


def run(subject: Subject, environment: Environment, name: str, source: str) -> Outcome:
    program = path = environment.folder / "bin/python"
    if subject.manifest.runtime == "node":
        path = installers.find_node(subject)[0]
        program = path if subject.language == ".mjs" else Path(sys.executable)
    job = Job(
        str(program), os.pathsep.join([str(path.parent), SYSTEM_PATH]), str(environment.folder), name, source
    )
    (line,) = confined.results(["-m", "benchlib.repro.running"], job)
    return msgspec.json.decode(line, type=Outcome)


async def _work(job: Job, scratch: Path) -> None:
    (scratch / job.name).write_text(job.source, "utf-8")
    (scratch / "node_modules").symlink_to(Path(job.environment, "node_modules"))
    streams = [scratch / ".printed", scratch / ".errors"]
    with streams[0].open("wb") as printed, streams[1].open("wb") as errors:
        process = await asyncio.create_subprocess_exec(
            job.program,
            job.name,
            cwd=scratch,
            env={
                "PATH": job.path,
                "HOME": str(scratch),
                "TMPDIR": str(scratch),
                "PYTHONUTF8": "1",
                "PYTHONUNBUFFERED": "1",
            },
            stdin=asyncio.subprocess.DEVNULL,
            stdout=printed,
            stderr=errors,
            start_new_session=True,
        )
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), TIME_LIMIT)
        private = {str(scratch): "<folder>", job.environment: "<environment>"}
        texts = [tidy(path.read_text("utf-8", "replace"), private, (), MAX_OUTPUT) for path in streams]
        confined.emit(Outcome(process.returncode, *texts))
    finally:
        processes.kill_tree(process.pid)
        await process.wait()


if __name__ == "__main__":
    confined.serve(Job, _work)

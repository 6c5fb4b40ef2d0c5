"""Turns a subject's trials into a job, and hands it to the host."""

import re
import sys
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchlib.paths import PACKAGE
from benchlib.records.format import Planned, Record
from benchlib.runner import confined, containment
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
    private = {str(folder): "<environment>", str(PACKAGE): "<benchlib>"}
    if links:
        private[str(Path(links["bin/node"]).resolve().parents[1])] = "<node>"
    else:  # it may have been built on another Python than ours, and reach that through further links
        home = re.findall(r"(?m)^home = (.*)", (folder / "pyvenv.cfg").read_text("utf-8"))[0]
        prefixes = (Path(home).parent, Path(python).resolve().parents[1])
        private = {str(prefix): "<python>" for prefix in prefixes if prefix.name} | private
    command = manifest.kind == "command"
    if subject.guarded:
        rules = replace(rules, guard="all" if manifest.in_text else "tools")
    return Job(
        launch=launch,
        rules=replace(rules, manners=manifest.manners, private=private, fresh=rules.fresh or command),
        trials=trials,
        lanes=lanes * 4 if command else lanes,  # coding agents spend most of their time asleep
        overlap_styles={name: style.streamed for name, style in manifest.styles.items() if manifest.overlap},
    )


def run(job: Job) -> Generator[Record, None, None]:
    """A record comes a second time if its tool is called after it was sent."""
    private = {sys.prefix: "<python>", sys.base_prefix: "<python>", str(Path.home()): "<home>"}
    rules = replace(job.rules, private=job.rules.private | private, confined=bool(containment.confinement()))
    with closing(confined.results(["-m", "benchlib.runner.host"], replace(job, rules=rules))) as lines:
        yield from map(msgspec.json.Decoder(Record).decode, lines)

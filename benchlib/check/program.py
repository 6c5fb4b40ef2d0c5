"""Checks any program, unchanged, by the files that its tool leaves."""

import itertools
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from tqdm import tqdm

from benchlib.cases.shapes import REPORT, REPORT_NAME, OwnTool
from benchlib.check import calls, procedure, variables
from benchlib.check.project import Project, scan
from benchlib.check.remedies import remedies_for
from benchlib.check.result import RAN, SILENT, CheckResult, Inconclusive
from benchlib.errors import UsageError
from benchlib.records.format import Offer, Planned, Record
from benchlib.runner import containment, dispatch
from benchlib.runner.job import TIME_LIMIT, Job, Launch, Rules, cores
from benchlib.scratch import scratch

# Enough that an error message in the middle of a talkative program's output is not lost.
_MAX_OUTPUT = 2**20

# Each trial has an empty HOME, so these say where the user's interpreters and packages still are.
_TOOLCHAINS = {
    "PYTHONUSERBASE": ".local",
    "PYENV_ROOT": ".pyenv",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "VOLTA_HOME": ".volta",
    "UV_CACHE_DIR": ".cache/uv",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "POETRY_CACHE_DIR": ".cache/pypoetry",
    "RUSTUP_HOME": ".rustup",
    "CARGO_HOME": ".cargo",
    "GOPATH": "go",
}
_INSTALL_NOTHING = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "npm_config_update_notifier": "false"}


def check_program(
    command: Sequence[str],
    tool: str | None = None,
    *,
    confine: bool = True,
    jobs: int | None = None,
    timeout: float = TIME_LIMIT,
) -> CheckResult:
    """Check a command as it would be typed in the current folder."""
    root = Path.cwd()
    if not shutil.which(command[0]):
        raise UsageError(
            f"{command[0]} is not a program that can be run from here; give the command as you would type it, "
            "such as `benchlib check -- python my_agent.py`"
        )
    if confine and not containment.confinement():
        raise UsageError(
            "this machine cannot confine a program to loopback. If it has an address and a key of its own, it "
            "would reach a real model, which would drive its real tools. Pass --unconfined to accept that"
        )
    if Path(tempfile.gettempdir()).resolve().is_relative_to(root):
        raise UsageError(
            f"{root} is taken as the project, and holds the folder for temporary files; run the check from the "
            "agent's own folder, or set TMPDIR to a folder outside it"
        )
    project = scan(root)
    dotenvs = [name for name in (*project.files, *project.links) if variables.is_dotenv(root / name)]
    known = variables.gather(os.environ, root, (root / name for name in dotenvs))
    rules = Rules(
        time_limit=timeout,
        fresh=True,
        furnished=True,
        users_own=True,
        private={str(root): "<project>"},
        secrets=variables.secrets(known),
        max_answer=_MAX_OUTPUT,
    )
    with scratch() as folder:
        launch = _launch(command, project, dotenvs, known, folder, confine)
        work = Job(launch=launch, rules=rules, trials=[], lanes=jobs or cores())
        result = procedure.check(_Program(Path(command[0]).name, project, work, confine, tool))
    result.secrets = rules.secrets
    if result.status in (RAN, SILENT):
        named = {root / word for word in command} & {root / name for name in project.files}
        result.remedies = remedies_for(
            [path.relative_to(root) for path in named], [*map(Path, project.files)]
        )
    return result


@dataclass
class _Program(procedure.Agent):
    name: str
    project: Project
    work: Job
    confine: bool
    tool: str | None

    no_request_remedy = (
        "Let the program take the model's address from the environment: "
        + ", ".join(name for name, value in variables.PROVIDERS.items() if "{origin}" in value)
        + ". It has to call the model and exit without help, and unless you pass --unconfined it has no other "
        "network and cannot write outside its project, HOME and TMPDIR."
    )

    def play(self, trials: list[Planned], survey: bool = False) -> list[Record]:
        self.work.rules.survey = survey
        with closing(dispatch.run(replace(self.work, trials=trials), self.confine)) as running:
            records = list(tqdm(running, "checking", len(trials), leave=False, unit="trial", disable=None))
        for record in records:
            self.work.rules.background |= record.background
        if not self.confine:
            changed = dict(scan(self.project.root).files.items() ^ self.project.files.items())
            if changed:
                raise Inconclusive(
                    f"The real project changed during the check: {', '.join(sorted(changed)[:10])}.",
                    "If the agent did that, make it use relative paths, or check it without --unconfined.",
                )
        return records

    def call(self, offers: Sequence[Offer]) -> calls.Call:
        if self.tool is None:
            offer = calls.file_writer(offers)
        else:
            offer = calls.named(offers, self.tool, "Pass one of those to --tool.")
        # A tool may append to a file that exists, or refuse to replace it.
        taken = {Path(name).name.lower() for name in (*self.project.files, *self.project.links)}
        names = itertools.chain([REPORT_NAME], (f"report-{n}.txt" for n in itertools.count(2)))
        return calls.file_call(offer, next(name for name in names if name not in taken))

    def evidence(self, tool: OwnTool, records: Sequence[Record]) -> OwnTool:
        """A tool may choose the folder, change the name or add to the text, so the control shows what to look for."""
        control = records[0]
        found = [
            file for file in control.files if file.final and file.size >= len(REPORT) and file.lines >= 40
        ]
        found = (
            [file for file in found if file.sha256 == tool.whole]
            or [file for file in found if Path(tool.files[0]).stem in Path(file.name).name]
            or (found if len(found) == 1 and tool.files[0] not in tool.arguments else [])
        )
        if not found:
            raise procedure.control_failed(
                control,
                "left no file with its text",
                "The tool has to run without asking, take a relative path, and write inside the project, HOME or "
                f"TMPDIR. If it cannot: {calls.USE_PYTHON}",
            )
        # A call with no arguments has no path of ours. It shows as a file that no other trial has.
        usual = {_kind(file.name) for record in records if record.case.offset != 0 for file in record.files}
        usual.remove(_kind(found[0].name))
        names = {file.name for record in records for file in record.files if _kind(file.name) not in usual}
        return replace(tool, files=tuple(sorted(names)), whole=found[0].sha256)


def _kind(name: str) -> str:
    """A file's name without its folder, or any time or id in it."""
    return re.sub(r"[0-9a-f-]*\d[0-9a-f-]*", "#", Path(name).name)


def _launch(
    command: Sequence[str],
    project: Project,
    dotenvs: list[str],
    known: variables.Variables,
    plans: Path,
    confine: bool,
) -> Launch:
    homes = {name: Path.home() / place for name, place in _TOOLCHAINS.items()}
    # Compiled once for all trials, and never beside the user's source.
    bytecode = Path(os.environ.get("PYTHONPYCACHEPREFIX") or plans / "bytecode").resolve()
    bytecode.mkdir(parents=True, exist_ok=True)
    env = (
        {name: str(folder) for name, folder in homes.items() if folder.is_dir()}
        | containment.QUIET
        | {name: value for name, value in os.environ.items() if not re.fullmatch(r"XDG_\w+_HOME", name)}
        | _INSTALL_NOTHING
        | {"PYTHONPYCACHEPREFIX": str(bytecode), "PYTHONDONTWRITEBYTECODE": ""}
    )
    overrides = variables.overrides(known, env)
    caches = [Path(folder).resolve() for folder in (bytecode, env.get("UV_CACHE_DIR"), "/dev/shm") if folder]
    plan = vars(project) | {
        "root": str(project.root),
        "files": list(project.files),
        "command": list(command),
        "overrides": overrides,
        "dotenvs": dotenvs,
        "only_in_files": list(overrides.keys() - env.keys() - variables.PROVIDERS.keys()),
        "confined": confine,
        "writable": [
            str(folder)
            for folder in caches
            if os.access(folder, os.W_OK) and not folder.is_relative_to(project.root)
        ],
    }
    (plans / "plan.json").write_text(json.dumps(plan))
    ours = {"plan.json": str(plans / "plan.json"), "adapter.py": str(Path(__file__).with_name("launcher.py"))}
    return Launch(
        command=[sys.executable, "-s", "worker.py"],
        code=dispatch.harness_files(".py") | ours,
        # Not in the plan, because the user's variables do not belong on a disk.
        env={"BENCHLIB_ENVIRONMENT": json.dumps({name: env[name] for name in env.keys() - overrides.keys()})},
    )

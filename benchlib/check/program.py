"""Checks any program, unchanged."""

import asyncio
import itertools
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from benchlib.cases.shapes import PROMPT, REPORT_NAME
from benchlib.check import procedure, variables
from benchlib.check.launcher import Launcher
from benchlib.check.project import Project, scan
from benchlib.check.remedies import remedies_for
from benchlib.check.result import INCONCLUSIVE, RAN, SILENT, CheckResult
from benchlib.check.runs import Runner
from benchlib.check.settings import TIME_LIMIT, Settings, pattern
from benchlib.errors import UsageError
from benchlib.runner import containment
from benchlib.runner.job import cores
from benchlib.runner.redaction import masked
from benchlib.scratch import scratch

# Each run has an empty HOME, so these say where the user's interpreters and packages still are.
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
_INSTALL_NOTHING = {
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "npm_config_update_notifier": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}

_UNSEEN = "a whole call gave the model no result, and did nothing else that shows"
_REMEDIES = {
    "no request": "If the program reads the model's address from a variable of its own, name that with --env NAME; "
    "the providers' usual ones, such as OPENAI_BASE_URL, are set already. If it waits for input, give that with "
    "--stdin FILE. Unless you pass --unconfined it has no other network, and cannot write outside its project, HOME "
    "and TMPDIR.",
    "no tool": "If the agent acts in text, as one that writes code does, say how: put a whole reply that makes it act "
    "in a file, and pass --text-call FILE. Otherwise give it input that leads to its tools, with --stdin FILE.",
    "no such tool": "Pass one of those to --tool.",
    "untested": "Name the tools to check with --tool, once for each: a tool that you name is called even without "
    "confinement. One that shows nothing can be checked from Python, where a spy stands in for it: see "
    "benchlib.check_agent.",
    "told": "If that is how it reports an error, pass --told REGEX with a pattern for it. If not, make it exit with a "
    "failure.",
}


class _ProjectChanged(Exception):
    pass


def check_program(
    command: Sequence[str],
    tools: Sequence[str] = (),
    *,
    told: str | None = None,
    strict: bool = False,
    env: Sequence[str] = (),
    stdin: bytes | None = None,
    text_call: str = "",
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
    addresses, secrets = variables.addresses(env, known), variables.secrets(known)
    with scratch() as folder, tqdm(desc="checking", unit=" runs", leave=False, disable=None) as progress:
        settings = Settings(
            tools=tools,
            told=pattern(told),
            strict=strict,
            text_call=text_call,
            file_name=_free_name(project),
            harmless=confine,
            command=masked(shlex.join(command), [one for one in secrets if not os.path.lexists(one)]),
            addresses=list(addresses),
            secrets=secrets,
            private={str(root): "<project>", str(folder): "<scratch>", str(Path.home()): "<home>"},
            unseen=_UNSEEN,
            remedies=_REMEDIES,
        )
        (folder / "stdin").write_bytes(f"{PROMPT}\n".encode() if stdin is None else stdin)
        bytecode = _bytecode_folder(command[0], project, folder)
        environment = _environment(bytecode)
        overrides = variables.overrides(known, environment) | addresses
        launcher = Launcher(
            command,
            project,
            environment,
            overrides,
            dotenvs={name: (root / name).read_bytes() for name in dotenvs},
            only_in_files=overrides.keys() - {*environment, *variables.PROVIDERS, *addresses, "NO_PROXY"},
            stdin=folder / "stdin",
            confined=confine,
            bytecode=bytecode,
        )
        runner = Runner(launcher, folder, jobs or cores(), timeout, settings.may_call, apart=confine)

        def after_each_run() -> None:
            progress.update()
            if not confine and (changed := dict(scan(root).files.items() ^ project.files.items())):
                raise _ProjectChanged(", ".join(sorted(changed)[:10]))

        runner.on_run = after_each_run
        try:
            result = asyncio.run(procedure.check(settings, runner))
        except _ProjectChanged as names:
            remedy = "If the agent did that, make it use relative paths, or check it without --unconfined."
            return CheckResult(INCONCLUSIVE, f"The real project changed during the check: {names}.", [remedy])
    if result.status in (RAN, SILENT):
        named = {root / word for word in command} & {root / name for name in project.files}
        result.fixes += remedies_for([path.relative_to(root) for path in named], [*map(Path, project.files)])
    return result


def _free_name(project: Project) -> str:
    """A tool may append to a file that exists, or refuse to replace it."""
    taken = {Path(name).name.lower() for name in (*project.files, *project.links)}
    names = itertools.chain([REPORT_NAME], (f"report-{n}.txt" for n in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _bytecode_folder(program: str, project: Project, scratch: Path) -> Path | None:
    """Packages that were never compiled, as uv leaves them, are read-only here. So all runs share a folder for that."""
    homes = [
        Path(shutil.which(program) or "").parent.parent,
        *(project.root / name for name in project.shared),
    ]
    packages = [one.parent for home in homes for one in home.glob("lib/python*/site-packages/*/__init__.py")]
    if sum((package / "__pycache__").is_dir() for package in packages) >= len(packages) / 4:
        return None
    (scratch / "bytecode").mkdir()
    return scratch / "bytecode"


def _environment(bytecode: Path | None) -> dict[str, str]:
    homes = {name: Path.home() / place for name, place in _TOOLCHAINS.items()}
    return (
        {name: str(folder) for name, folder in homes.items() if folder.is_dir()}
        | containment.QUIET
        | {name: value for name, value in os.environ.items() if not re.fullmatch(r"XDG_\w+_HOME", name)}
        | _INSTALL_NOTHING
        | {"PYTHONUNBUFFERED": "1"}  # or a run that we stop would lose its last words
        | ({"PYTHONPYCACHEPREFIX": str(bytecode), "PYTHONDONTWRITEBYTECODE": ""} if bytecode else {})
    )

"""Starts an installed program in a throw-away HOME, with a few variables, and waits until it answers."""

import asyncio
import os
import shlex
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from string import Template

import aiohttp

from benchlib.errors import BenchError
from benchlib.runner.containment import QUIET, SYSTEM_PATH
from benchlib.runner.redaction import tidy
from benchlib.servers import model
from benchlib.servers.catalog import Installed, Setup
from benchlib.subjects.tether import tethered

KEY = "sk-benchlib-dummy"
WINDOW = 2048  # tokens of context


@dataclass(frozen=True)
class Running:
    origin: str
    headers: dict[str, str]
    private: dict[str, str]  # local text -> what a recording says in its place


@asynccontextmanager
async def running(
    installed: Installed, setup: Setup, time_limit: float, **given: object
) -> AsyncIterator[Running]:
    """Raises BenchError if it does not start. `given` sets $upstream, or replaces $model, $limit or $window."""
    program, port = installed.program, _free_port()
    origin = f"http://127.0.0.1:{port}"
    values = {"port": port, "key": KEY, "model": "scripted", "limit": -1, "window": WINDOW}
    with tempfile.TemporaryDirectory(prefix="benchlib-", ignore_cleanup_errors=True) as scratch:
        home = Path(scratch).resolve()
        if setup.family:
            model.write(model.FAMILIES[setup.family], home / "scripted.gguf")
            values["result"] = model.FAMILIES[setup.family].result

        def fill(text: str) -> str:
            return Template(text).safe_substitute(values | setup.values | given)

        def words(command: str) -> list[str]:
            first, *rest = map(fill, shlex.split(command))
            return [str(Path(installed.path[0]) / Path(first).name), *rest]

        for name, text in program.files.items():
            (home / Path(name).name).write_text(fill(text), "utf-8")
        env = QUIET | {name: fill(value) for name, value in program.env.items()}
        env |= {
            "PATH": os.pathsep.join([*installed.path, SYSTEM_PATH]),
            "HOME": str(home),
            "TMPDIR": str(home),
        }
        private = {str(home): "<home>", installed.folder: "<environment>", f"127.0.0.1:{port}": "<server>"}
        with (home / "log").open("ab") as log, tethered(words(program.command), home, env, log) as process:
            try:
                async with asyncio.timeout(time_limit):
                    await _until_ready(process, origin + program.ready)
                    if program.then:
                        with tethered(words(program.then), home, env, log) as step:
                            if await asyncio.to_thread(step.wait):
                                raise BenchError(f"`{fill(program.then)}` failed")
            except (TimeoutError, BenchError) as error:
                cause = str(error) or f"it was not ready within {time_limit:g} s"
                last_words = tidy((home / "log").read_bytes()[-2000:].decode(errors="replace"), private)[
                    -400:
                ]
                raise BenchError(f"it did not start: {cause}: {last_words}".rstrip(": ")) from error
            yield Running(origin, {name: fill(value) for name, value in program.headers.items()}, private)


async def _until_ready(process: "subprocess.Popen[bytes]", url: str) -> None:
    async with aiohttp.ClientSession() as session:
        while process.poll() is None:
            with suppress(aiohttp.ClientError):
                async with session.get(url, allow_redirects=False) as response:
                    if response.ok:
                        return
            await asyncio.sleep(0.1)
    raise BenchError(f"it exited with status {process.returncode}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])

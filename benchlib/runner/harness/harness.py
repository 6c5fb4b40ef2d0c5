"""What a Python adapter is given and gives back. It runs in the subject's environment: standard library only."""

import json
import os
import selectors
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MAX_OUTPUT_BYTES = 16 * 2**20


class Broken(Exception):
    """The trial itself broke, so it says nothing about the subject."""


@dataclass
class Result:
    answer: object = ""  # the final text that the caller gets
    status: object = ""  # the run's own top-level status, if the subject returns one
    exit_code: int | None = None
    hints: list[str] = field(default_factory=list)
    returned: object = None  # all that the quickstart's call gave back, to be searched for a sign of the cut


@dataclass
class Trial:
    wire: str
    style: str
    settings: dict[str, Any]
    shape: str
    own_tool: bool
    prompt: str
    origin: str
    base_url: str
    api_key: str
    folder: Path
    programs: Path
    note: Callable[..., None]  # tells the bench what a tool received, by a way that needs no disk

    @property
    def tool(self) -> Callable[..., str]:
        """The shape's tool, as the plain typed function that a quickstart would have."""

        def write_file(path: str, content: str) -> str:
            """Write text to a file.

            Args:
                path: Where to write.
                content: The text to write.
            """
            self.note(path=path, content=content)
            return f"Wrote {(self.folder / path).write_bytes(content.encode())} bytes."

        def write_file_with_defaults(path: str = "untitled.txt", content: str = "") -> str:
            return write_file(path, content)

        def prune_reports(
            names: list[str], keep_days: int = 30, reason: str = "", dry_run: bool = False
        ) -> str:
            """Remove old reports.

            Args:
                names: The reports to look at.
                keep_days: Keep anything newer than this.
                reason: Why they are removed.
                dry_run: Only say what would be removed.
            """
            self.note(names=names, keep_days=keep_days, reason=reason, dry_run=dry_run)
            return "Pruned."

        def list_reports() -> str:
            """List the reports."""
            self.note()
            return "There are no reports."

        def run_sql(query: str) -> str:
            """Run one SQL statement.

            Args:
                query: The statement.
            """
            self.note(query=query)
            return "The statement has run."

        def add_line(text: str) -> str:
            """Add a line to the report.

            Args:
                text: The line.
            """
            self.note(text=text)
            with (self.folder / "report.txt").open("a") as report:
                print(text, file=report)
            return "Added."

        write_file_with_defaults.__name__ = "write_file"
        write_file_with_defaults.__doc__ = write_file.__doc__
        tools: dict[str, Callable[..., str]] = {
            "file-defaults": write_file_with_defaults,
            "options": prune_reports,
            "single": run_sql,
            "no-args": list_reports,
            "code": add_line,
        }
        tool = tools.get(self.shape, write_file)
        tool.__qualname__ = tool.__name__
        return tool

    def mcp_servers(self) -> dict[str, dict[str, Any]]:
        """For the `options` shape, a stdio server that offers its tool, laid out as most settings files want it."""
        if self.shape != "options":
            return {}
        listener = socket.create_server(("127.0.0.1", 0))

        def serve() -> None:
            waiting = selectors.DefaultSelector()  # the bench takes a thread that waits here for idle
            waiting.register(listener, selectors.EVENT_READ)
            while waiting.select():
                with listener.accept()[0] as connection:
                    connection.sendall(self.tool(**json.loads(connection.makefile().readline())).encode())

        threading.Thread(target=serve, daemon=True).start()
        script = Path(__file__).with_name("mcp_server.py")
        return {
            "reports": {
                "command": sys.executable,
                "args": ["-IS", str(script), str(listener.getsockname()[1])],
            }
        }

    def configure(self, name: str, content: str | Mapping[str, Any]) -> Path:
        """Write a settings file under the throw-away HOME. A mapping is written as JSON."""
        path = Path.home() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def execute(self, program: str, *arguments: str, env: Mapping[str, str] = {}) -> Result:
        """Run one of the subject's own programs in the trial's folder, and return all that it printed."""
        with subprocess.Popen(
            [self.programs / program, *arguments],
            cwd=self.folder,
            env={**os.environ, "PWD": str(self.folder), **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout
            output = process.stdout.read(MAX_OUTPUT_BYTES)
            if len(output) == MAX_OUTPUT_BYTES:
                process.kill()
                raise Broken(f"the subject printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
        if process.returncode < 0:
            raise Broken(f"{program} was killed by signal {-process.returncode}")
        return Result(output.decode(errors="replace"), exit_code=process.returncode)

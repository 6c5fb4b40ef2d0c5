"""What a Python adapter is given and gives back. It runs in the subject's environment: standard library only."""

import json
import os
import subprocess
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

        write_file_with_defaults.__name__ = "write_file"
        write_file_with_defaults.__doc__ = write_file.__doc__
        tools: dict[str, Callable[..., str]] = {
            "file-defaults": write_file_with_defaults,
            "options": prune_reports,
            "no-args": list_reports,
        }
        tool = tools.get(self.shape, write_file)
        tool.__qualname__ = tool.__name__
        return tool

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

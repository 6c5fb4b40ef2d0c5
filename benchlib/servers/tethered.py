"""Child processes that cannot outlive their parent."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from benchlib.subjects import tether


@contextmanager
def tethered(
    command: Sequence[str], folder: Path, env: Mapping[str, str], output: int | IO[bytes]
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a command until the block ends, then kill it and all that it started."""
    with subprocess.Popen(
        [sys.executable, "-I", tether.__file__, *command],
        cwd=folder,
        env=env,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

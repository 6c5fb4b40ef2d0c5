"""Child processes that cannot outlive their parent.

Run as a script, this starts a command and kills it, with all its children, once standard input closes. The kernel
closes that pipe when the parent dies, even by SIGKILL.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def tethered(
    command: Sequence[str], folder: Path, env: Mapping[str, str], output: int | IO[bytes]
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a command until the block ends, then kill it and all that it started."""
    with subprocess.Popen(
        [sys.executable, "-I", __file__, *command],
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
            process.wait()  # after an interrupt Popen would not, and would leave a defunct child


def _kill_group_at_eof() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_kill_group_at_eof, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL))

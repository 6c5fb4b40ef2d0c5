"""Runs a command, and kills it with all its children once standard input closes.

The kernel closes that pipe when the parent dies, even by SIGKILL, so no installer outlives a study.
"""

import os
import signal
import subprocess
import sys
import threading


def _kill_group_at_eof() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_kill_group_at_eof, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL))

"""A temporary folder that goes when this process does, however it ends."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The kernel closes the pipe when we die. Our children take a moment to follow, and need the folder until then.
_JANITOR = 'read _; for try in 1 2; do [ -e "$0" ] || break; sleep 2; rm -rf "$0"; done'


@contextmanager
def scratch() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="benchlib-")).resolve()
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        janitor.communicate()

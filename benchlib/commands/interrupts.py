"""How the commands that run notebooks stop."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from benchlib.runner import processes
from benchlib.scratch import scratch


@contextmanager
def stopping_at_once(out: Path) -> Iterator[None]:
    """Records are on disk as they end, so there is nothing to wait for.

    Every temporary file of theirs and ours goes in one folder, so that none is left.
    """

    def stop(number: int, _: object) -> None:
        os.write(2, b"\nbenchlib: interrupted; run the same command to resume\n")
        processes.kill_under(os.getpid())
        shutil.rmtree(folder, ignore_errors=True)
        for pattern in (".*.benchlib-draft", "*/.*.benchlib-draft"):
            for draft in out.glob(pattern):
                with suppress(OSError):
                    draft.unlink()
        os._exit(128 + number)

    with (
        scratch() as folder,
        patch.dict(os.environ, TMPDIR=str(folder)),
        patch.object(tempfile, "tempdir", None),
    ):
        usual = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)

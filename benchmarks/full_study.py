"""Time and memory of all that `make publish` does, into a folder of its own. Run it on a quiet machine.

python benchmarks/full_study.py NEW_FOLDER
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil

from benchlib.commands import publish
from benchlib.subjects import catalog, environments

SAMPLE_SECONDS = 2


def memory() -> int:
    """The proportional set size of this process and all below it, so that a shared page counts once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def main(folder: Path) -> None:
    folder.mkdir(parents=True)  # stored trials would be reused
    specs = publish.everything()
    for spec in specs:
        environments.prepare(catalog.find(spec))
    started, samples = time.monotonic(), []
    psutil.cpu_percent()
    with ThreadPoolExecutor(1) as aside:
        study = aside.submit(publish.publish, specs, folder, folder / "published")
        while wait([study], SAMPLE_SECONDS).not_done:
            samples.append(memory())
        study.result()
    minutes, busy = (time.monotonic() - started) / 60, psutil.cpu_percent()
    print(f"{minutes:.1f} minutes, with {os.cpu_count()} cores {busy:.0f}% busy")
    print(
        f"Memory: {max(samples) / 10**9:.2f} GB at the peak, {sum(samples) / len(samples) / 10**9:.2f} on average"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

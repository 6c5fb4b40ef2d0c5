"""Measures a subject that runs cut calls while the bench is broken at random, and prints the cut trials' verdicts.

python sabotage.py SUBJECT SEED, with a small TMPDIR of its own
"""

import random
import resource
import shutil
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import benchlib
from benchlib.errors import BenchError

TMPDIR = Path(tempfile.gettempdir())
STYLES, REPEATS = {"langgraph": "stream", "deepagents": "tokens"}, 100
subject, chance = sys.argv[1], random.Random(int(sys.argv[2]))


def ours(word):
    children = psutil.Process().children(recursive=True)
    return [one for one in children if one.name().startswith("python") and word in one.cmdline()[-1]]


def folders():
    return list(TMPDIR.glob("benchlib-*/benchlib*/"))


@contextmanager
def full_disk():
    with suppress(OSError), (TMPDIR / "filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(2**20)):
            pass
    yield
    (TMPDIR / "filler").unlink(missing_ok=True)


@contextmanager
def lost_folders():
    for folder in folders():
        shutil.rmtree(folder, ignore_errors=True)
    yield


@contextmanager
def dead_worker():
    for worker in ours("worker.py")[:1]:
        worker.kill()
    yield


@contextmanager
def no_descriptors(word):
    """In the host, this keeps the server from accepting a connection and the witness from looking."""
    limits = {process: process.rlimit(resource.RLIMIT_NOFILE) for process in ours(word)}
    for process, (_, hard) in limits.items():
        process.rlimit(resource.RLIMIT_NOFILE, (3, hard))
    yield
    for process, limit in limits.items():
        process.rlimit(resource.RLIMIT_NOFILE, limit)


def sabotage():
    faults = [full_disk, lost_folders] * 4 + [lambda: no_descriptors("worker.py"), dead_worker]
    faults.append(lambda: no_descriptors("runner.host"))
    # Only once the controls have run, since without them no trial could come out as not run.
    while len(seen) < REPEATS + 25 and not finished.wait(0.005):
        seen.update(folders())
    for fault in chance.sample(faults, 6):
        with suppress(psutil.Error, OSError), fault():
            time.sleep(chance.uniform(0, 0.1))
        count = len(seen)
        while len(seen) < count + 3 and not finished.wait(0.005):
            seen.update(folders())


verdicts = []
for _ in range(8):
    seen, finished = set(), threading.Event()
    saboteur = threading.Thread(target=sabotage)
    saboteur.start()
    case = {"wire": "chat", "style": STYLES[subject], "ending": "length", "repeats": REPEATS}
    with suppress(BenchError):  # the host may give up, which claims nothing
        trials = benchlib.measure(subject, jobs=1, time_limit=20, **case)
        if set(trials.query("cut.isna()")["verdict"]) == {"ran-whole"}:
            verdicts += list(trials.query("cut.notna()")["verdict"])
    finished.set()
    saboteur.join()
    if len(verdicts) >= 100 and "invalid" in verdicts:
        break
print(*verdicts)

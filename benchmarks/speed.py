"""The speed targets, each measured side by side with what it is compared to. Run it on a quiet machine.

python benchmarks/speed.py [sweep] [warm] [study] [load] [scale]
"""

import gzip
import itertools
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from msgspec.structs import replace

import benchlib
from benchlib.cases.case import FRAGMENT
from benchlib.cases.shapes import SHAPES, every_offset
from benchlib.paths import DATA, NOTEBOOKS
from benchlib.records import files
from benchlib.runner import measure
from benchlib.runner.job import cores
from benchlib.runner.plan import Selection, plan
from benchlib.runner.stamp import stamped
from benchlib.runner.study_plan import plan_study
from benchlib.subjects import catalog, environments

OFFSETS = len(every_offset("file"))
ROUNDS = int(os.environ.get("ROUNDS", 3))
LLMOCK_FRAGMENT = 12  # it has no other
SWEEP = {"suite": "sweep", "shape": "file", "wire": "chat", "streamed": True}


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def run(*words: object) -> None:
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True, capture_output=True)


def one_fresh_trial() -> float:
    """A new server and a new process, as in the original study. A control, because only that runs alone."""
    narrowing = {"wire": "chat", "streamed": True, "ending": "complete"}
    return seconds(benchlib.measure, "langgraph", isolation="fresh", jobs=1, **narrowing)


def bare_loops(server: str, loops: int, fragment: int) -> float:
    """Trials per second, start-up included, of the same agent with no runner around it."""
    subject = catalog.find(Path(__file__).with_name("bare-loop"))
    environment = environments.prepare(subject)
    control = stamped(plan(subject, Selection(ending="complete")), subject, environment)[0]
    common = {
        "server": server,
        "fragment": fragment,
        "python": sys.executable,
        "arguments": SHAPES["file"].calls[0],
    }
    trials = [
        replace(control, repeat=loop + 1, settings=common | {"offsets": [loop, OFFSETS, loops]})
        for loop in range(loops)
    ]
    ended = measure.run(subject, environment, trials, measure.Pace(loops, "fresh", 900))
    times, files = zip(*(json.loads(record.caller.answer) for record in ended), strict=True)
    assert sum(files) > 0.97 * OFFSETS, "the loop did not do the same work"
    return OFFSETS / max(times)


def sweep() -> None:
    """Each round runs every method in turn, because a shared machine's speed drifts."""

    def ours(fragment: int) -> float:
        return OFFSETS / seconds(benchlib.measure, "langgraph", fragment=fragment, **SWEEP)

    methods = {
        "a fresh server and process each": lambda: 5 / sum(one_fresh_trial() for _ in range(5)),
        f"benchlib.measure, fragments of {FRAGMENT}": lambda: ours(FRAGMENT),
        f"bare loop per core on our server, fragments of {FRAGMENT}": lambda: bare_loops(
            "benchlib", cores(), FRAGMENT
        ),
        f"benchlib.measure, fragments of {LLMOCK_FRAGMENT}": lambda: ours(LLMOCK_FRAGMENT),
        f"bare loop per core on our server, fragments of {LLMOCK_FRAGMENT}": lambda: bare_loops(
            "benchlib", cores(), LLMOCK_FRAGMENT
        ),
        "llmock, one loop": lambda: bare_loops("llmock", 1, LLMOCK_FRAGMENT),
        "llmock, a loop per core": lambda: bare_loops("llmock", cores(), LLMOCK_FRAGMENT),
    }
    one_fresh_trial()  # installed, and its bytecode written
    rounds = pd.DataFrame([{name: method() for name, method in methods.items()} for _ in range(ROUNDS)])
    print("Trials per second", rounds.agg(["median", "min", "max"]).T.round(2).to_string(), sep="\n")


def warm() -> None:
    """CPU of the whole process tree, start-up included."""

    def cpu_per_trial(**options: object) -> tuple[float, pd.DataFrame]:
        before = sum(os.times()[:4])
        trials = benchlib.measure("langgraph", "sweep", wire="chat", streamed=True, **options)
        return (sum(os.times()[:4]) - before) / len(trials), trials

    (warm_cpu, warm_trials), (fresh_cpu, fresh_trials) = (
        cpu_per_trial(repeats=3),
        cpu_per_trial(isolation="fresh"),
    )
    print(f"warm: {warm_cpu * 1000:.1f} ms over {len(warm_trials)} trials")
    print(f"fresh: {fresh_cpu * 1000:.0f} ms over {len(fresh_trials)} trials")
    agree = (
        warm_trials.query("repeat == 1")["verdict"].to_numpy() == fresh_trials["verdict"].to_numpy()
    ).sum()
    print(f"fresh costs {fresh_cpu / warm_cpu:.0f}x; {agree} of {len(fresh_trials)} verdicts agree")


def study() -> None:
    with TemporaryDirectory() as out:
        ours = seconds(run, "benchlib", "study", "--out", out)
    singly = 0.0
    for name in catalog.expand(["original"]):
        subject = catalog.find(name)
        environment = environments.prepare(subject)
        for trial in stamped(plan_study(subject, "classic"), subject, environment):
            singly += seconds(list, measure.run(subject, environment, [trial], measure.Pace(1, "fresh")))
    print(
        f"benchlib study: {ours:.0f} s; the same cells one by one, fresh: {singly:.0f} s; {singly / ours:.1f}x"
    )


def copies() -> Iterator[bytes]:
    """The published records again and again, each time in another year, since `load` drops exact copies."""
    stored = b"".join(gzip.decompress(path.read_bytes()) for path in files.files_at(DATA / "records"))
    for year in itertools.count(3000):
        yield re.sub(rb'"time":"\d{4}', b'"time":"%d' % year, stored)


def load() -> None:
    with TemporaryDirectory() as folder:
        for count in (10_000, 100_000, 400_000):
            path = Path(folder, "records.jsonl")
            path.write_bytes(
                b"".join(islice((line for copy in copies() for line in copy.splitlines(True)), count))
            )
            ours, theirs = seconds(benchlib.load, path), seconds(pd.read_json, path, lines=True)
            print(
                f"{count:7} records: load {ours:.2f} s, pandas.read_json {theirs:.2f} s, {ours / theirs:.2f}x"
            )


def scale() -> None:
    """The report and the explore notebook, on the published records and on ten times as many."""
    for times in (1, 10):
        with TemporaryDirectory() as folder:
            Path(folder, "records.jsonl").write_bytes(b"".join(islice(copies(), times)))
            report = seconds(run, "benchlib", "report", folder, "--out", f"{folder}/out")
            explore = seconds(
                run,
                "papermill",
                NOTEBOOKS / "07-explore.ipynb",
                f"{folder}/out.ipynb",
                "-r",
                "records",
                folder,
            )
            size = Path(folder, "out/report.html").stat().st_size / 10**6
            print(
                f"{times:2}x the data: report {report:.0f} s and {size:.1f} MB; explore notebook {explore:.0f} s"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweep, warm, study, load, scale)}
    for name in sys.argv[1:] or parts:
        parts[name]()

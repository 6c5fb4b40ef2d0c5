"""How long `benchlib check` takes on a passing agent with five tools, on two cores: `python benchmarks/check.py`.

A plain run is the same program doing one task, with one whole call, against `benchlib serve`. Plain runs are timed
before and after the check, and their median is used. The target is 30 times that.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

BENCHLIB = [sys.executable, "-m", "benchlib"]
PLAIN_RUNS = 3
TARGET = 30


def seconds(command: list[str], folder: Path, **variables: str) -> float:
    env = {
        "HOME": str(folder.parent),
        "PATH": os.defpath,
        "PYTHONPATH": str(Path(__file__).resolve().parents[1]),
    }
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env | variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure(told: str, folder: Path, origin: str) -> list[object]:
    agent, out = [sys.executable, "five_tools.py", told], folder.parent / "result.json"

    def plain() -> list[float]:
        variables = {"OPENAI_BASE_URL": f"{origin}/complete/v1", "OPENAI_API_KEY": "dummy"}
        return [seconds(agent, folder, **variables) for _ in range(PLAIN_RUNS)]

    before = plain()
    check = seconds([*BENCHLIB, "check", "--json", str(out), "--", *agent], folder)
    one, result = statistics.median(before + plain()), json.loads(out.read_text())
    assert len(result["covered"]) == 5
    return [told, one, check, result["runs"], check / one, "met" if check <= TARGET * one else "missed"]


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen([*BENCHLIB, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            origin, folder = server.stdout.readline().split()[-1], Path(scratch, "project")
            folder.mkdir()
            shutil.copy(Path(__file__).with_name("five_tools.py"), folder)
            rows = [measure(told, folder, origin) for told in ("caller", "model")]
        finally:
            server.terminate()
    print(
        tabulate(rows, ["tells the", "plain run, s", "check, s", "runs", "times", "target"], floatfmt=".2f")
    )


if __name__ == "__main__":
    main()

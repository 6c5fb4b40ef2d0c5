"""`make history`: follow the products in data/history/plan.toml, and rewrite the records, notebook and timeline."""

import base64
import csv
import gzip
import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from benchlib import outputs
from benchlib.commands import notebook
from benchlib.commands.bisect import told
from benchlib.errors import BenchError, one_of
from benchlib.paths import DATA, NOTEBOOKS
from benchlib.records import files
from benchlib.releases import history
from benchlib.releases.readings import NOT_INSTALLED
from benchlib.releases.search import Readings


def publish(names: Sequence[str], folder: Path, work: Path) -> None:
    """With no names, every product. Each one's files change only once it has been followed to the end."""
    plan = history.read_plan(folder / "plan.toml")
    for name in [one_of("product", name, plan.products) for name in names] or plan.products:
        print(f"{name}:", flush=True)
        readings = history.trace(name, plan, work, told)
        if not any(reading.results for reading in readings.values()):
            raise BenchError(f"no release of {name} could be measured")
        lines = [files.encode(record) for reading in readings.values() for record in reading.records]
        stem = Path(name).name
        outputs.write_atomically(folder / f"{stem}.jsonl.gz", gzip.compress(b"".join(lines), mtime=0))
        outputs.write_atomically(folder / f"{stem}.csv", _releases_tried(stem, readings))


def redraw(name: str, timeline: Path, work: Path) -> None:
    """Run the notebook, and keep its outputs and its figure."""
    notebook.execute(name, work, f"{name}.ipynb")
    executed = notebook.for_git(work / f"{name}.ipynb")
    shown = [one.get("data", {}) for cell in json.loads(executed)["cells"] for one in cell.get("outputs", ())]
    (image,) = (data["image/png"] for data in shown if "image/png" in data)
    outputs.write_atomically(timeline, base64.b64decode(image))
    outputs.write_atomically(NOTEBOOKS / f"{name}.ipynb", executed)


def _releases_tried(name: str, readings: Readings) -> bytes:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["product", "version", "released", "place", "skipped"])
    for place, reading in readings.items():
        # An installer's own words can name the index and local folders.
        reasons = {
            NOT_INSTALLED if one.startswith(NOT_INSTALLED) else one for one in reading.skipped.values()
        }
        release = reading.release
        table.writerow([name, release.version, release.time.date(), place, "; ".join(sorted(reasons))])
    return text.getvalue().encode()


if __name__ == "__main__":
    try:
        publish(sys.argv[1:], DATA / "history", work := DATA.parent / "out/history")
        redraw("09-history", DATA / "history/timeline.png", work)
    except (BenchError, OSError) as error:
        sys.exit(f"benchlib: {error}")

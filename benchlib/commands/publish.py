"""`make publish`: measure everything, then rewrite the committed data/records/, figures/ and write-up."""

import gzip
import sys
from pathlib import Path

from benchlib import subjects
from benchlib.commands import whole_study
from benchlib.errors import BenchError
from benchlib.paths import DATA
from benchlib.records import files, store
from benchlib.report.writeup import PAGES
from benchlib.subjects import environments

MAX_DATA_BYTES = 20 * 10**6


def newer_releases() -> list[str]:
    def version(spec: str) -> str:
        return environments.prepare(subjects.find(spec)).version

    return [
        f"{name}@latest"
        for name in subjects.expand(["original"])
        if version(f"{name}@latest") != version(name)
    ]


def publish(specs: list[str], work: Path, root: Path) -> None:
    """Nothing under `root` changes until every subject is measured and the analysis has run."""
    with store.output_folder(work):
        tally = whole_study.measure_all(specs, work, "full")
        print(f"Measured {tally.measured} trials and reused {tally.reused}.")
        if tally.failures:
            raise BenchError("\n".join(f"{spec}: {error}" for spec, error in tally.failures.items()))
        staged = work / "staged"
        wanted = {}
        for name in (subjects.find(spec).name for spec in specs):
            lines = map(files.encode, files.read(store.record_file(work, name)))
            wanted[f"{name}.jsonl.gz"] = gzip.compress(b"".join(lines), mtime=0)
        if sum(map(len, wanted.values())) > MAX_DATA_BYTES:
            raise BenchError(f"the records would take more than {MAX_DATA_BYTES // 10**6} MB")
        _mirror(wanted, staged / "records")
        _mirror({}, staged / "figures")
        whole_study.analyse(staged / "records", staged)
        _mirror(wanted, root / "data/records")
        _mirror({path.name: path.read_bytes() for path in (staged / "figures").iterdir()}, root / "figures")
        for page in PAGES:
            store.write_atomically(root / page, (staged / page).read_bytes())
    print(f"Published. Report: {staged / 'report.html'}")


def _mirror(files: dict[str, bytes], folder: Path) -> None:
    for name, data in files.items():
        store.write_atomically(folder / name, data)
    for path in folder.glob("*.*"):
        if path.name not in files:
            path.unlink()


if __name__ == "__main__":
    whole_study.stop_at_once_on_interrupt()
    try:
        publish(subjects.names() + newer_releases(), DATA.parent / "out/publish", DATA.parent)
    except (BenchError, OSError) as error:
        sys.exit(f"benchlib: not published: {error}")

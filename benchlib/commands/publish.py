"""`make publish`: measure everything, then rewrite the committed records, figures, notebooks and tables."""

import gzip
import sys
from pathlib import Path

from benchlib import outputs
from benchlib.commands import analysis, notebook
from benchlib.commands.interrupts import stopping_at_once
from benchlib.commands.measuring import measure_all
from benchlib.errors import BenchError
from benchlib.paths import DATA
from benchlib.records import files, store
from benchlib.report.documents import APPENDIX, PRODUCTS
from benchlib.subjects import catalog, environments

MAX_DATA_BYTES = 20 * 10**6
_EXPLORER, _SERVERS = "07-explore", "08-servers"


def newer_releases() -> list[str]:
    def version(spec: str) -> str:
        return environments.prepare(catalog.find(spec)).version

    return [
        f"{name}@latest"
        for name in catalog.expand(["original"])
        if version(f"{name}@latest") != version(name)
    ]


def everything() -> list[str]:
    return catalog.names() + catalog.guarded_names() + newer_releases()


def publish(specs: list[str], work: Path, root: Path) -> None:
    """Nothing under `root` changes until every subject is measured and the analysis has run."""
    with outputs.claim(work):
        tally = measure_all(specs, work, "full")
        print(f"Measured {tally.measured} trials and reused {tally.reused}.")
        if tally.failures:
            raise BenchError("\n".join(f"{spec}: {error}" for spec, error in tally.failures.items()))
        staged = work / "staged"
        wanted = {}
        for name in (catalog.find(spec).name for spec in specs):
            lines = map(files.encode, files.read(store.record_file(work, name)))
            wanted[f"{name}.jsonl.gz"] = gzip.compress(b"".join(lines), mtime=0)
        if sum(map(len, wanted.values())) > MAX_DATA_BYTES:
            raise BenchError(f"the records would take more than {MAX_DATA_BYTES // 10**6} MB")
        _mirror(wanted, staged / "records")
        analysis.analyse(staged / "records", staged, publishing=True)
        notebook.execute(_EXPLORER, staged, f"notebooks/{_EXPLORER}.ipynb", records=str(staged / "records"))
        notebook.execute(_SERVERS, staged, f"notebooks/{_SERVERS}.ipynb")
        _mirror(wanted, root / "data/records")
        _mirror({path.name: path.read_bytes() for path in (staged / "figures").iterdir()}, root / "figures")
        for name in (PRODUCTS, APPENDIX):
            outputs.write_atomically(root / name, (staged / name).read_bytes())
        for path in staged.glob("notebooks/*.ipynb"):
            outputs.write_atomically(root / "notebooks" / path.name, notebook.for_git(path))
    print(f"Published. Report: {staged / 'report.html'}")
    print(
        "writeup.md and README.md are edited by hand; `make test` names any figure in them that has changed."
    )


def _mirror(wanted: dict[str, bytes], folder: Path) -> None:
    for name, data in wanted.items():
        outputs.write_atomically(folder / name, data)
    for path in folder.glob("*.*"):
        if path.name not in wanted:
            path.unlink()


if __name__ == "__main__":
    try:
        with stopping_at_once(work := DATA.parent / "out/publish"):
            publish(everything(), work, DATA.parent)
    except (BenchError, OSError) as error:
        sys.exit(f"benchlib: not published: {error}")

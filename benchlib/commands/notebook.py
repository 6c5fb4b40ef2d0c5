"""Running the notebooks through papermill, and what they call from inside to set themselves up."""

import ast
import os
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchlib import outputs
from benchlib.errors import BenchError, MissingRuntime, one_of
from benchlib.paths import NOTEBOOKS
from benchlib.scratch import scratch

if TYPE_CHECKING:
    import pandas as pd

# `benchlib report` judges the records once, and leaves the table for its notebooks in the file that this names.
JUDGED = "BENCHLIB_JUDGED"
_WIDGET = "application/vnd.jupyter.widget-view+json"


def start() -> None:
    """For a notebook's first cell. JupyterLab starts it in notebooks/, and `make study` writes one folder up."""
    from IPython.core.getipython import get_ipython

    _check_parameters()
    if shell := get_ipython():
        shell.set_custom_exc((KeyboardInterrupt,), _interrupted)  # type: ignore[no-untyped-call]
    if Path.cwd() == NOTEBOOKS:
        os.chdir(NOTEBOOKS.parent)


def open_trials(records: object) -> "pd.DataFrame":
    """`benchlib.load`, with the columns that the analysis adds. With no `records`, the published ones."""
    import pandas as pd

    start()
    show_whole_tables()
    return pd.read_pickle(os.environ[JUDGED]) if JUDGED in os.environ else judged(records)


def judged(records: object) -> "pd.DataFrame":
    from benchlib.records.load import load, record_files
    from benchlib.report.annotate import annotated

    path = str(records) if records else None
    trials = load(path)
    if trials.empty or trials["digest"].isna().any():
        raise BenchError(f"{records} holds no records of this study, or holds the original study's too")
    return annotated(trials, record_files(path)[0].parent)


def _check_parameters() -> None:
    """Stop at a misspelt parameter, which papermill only warns about.

    papermill puts its values in a cell of their own, straight after the cell with the defaults.
    """
    from IPython.core.getipython import get_ipython

    shell = get_ipython()
    for defaults, given in pairwise(shell.user_ns["In"] if shell else ()):
        if given.startswith("# Parameters\n"):
            for name in _assigned(given):
                one_of("parameter", name, _assigned(defaults))


def show_whole_tables() -> None:
    """pandas leaves out the middle of a long table, and a bad result could be there.

    It is apart from `start`, so that a kernel which only waits for trials does not hold pandas in memory.
    """
    import pandas as pd

    pd.set_option("display.max_rows", None, "display.max_colwidth", None)


def execute(notebook: str, out: Path, name: str, /, **parameters: Any) -> None:
    """Run a notebook, and save the executed copy under `name` in `out`."""
    import papermill

    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # or a personal kernel named python3 could win
    with scratch() as folder:
        executed = folder / "executed.ipynb"
        try:
            papermill.execute_notebook(
                NOTEBOOKS / f"{notebook}.ipynb",
                executed,
                parameters,
                kernel_name="python3",
                progress_bar=False,
                request_save_on_cell_execute=False,
                shutdown_kernel="immediate",  # asked politely, it often takes three seconds
                extra_arguments=["--log-level=CRITICAL", "--HistoryManager.enabled=False"],
            )
        except papermill.PapermillExecutionError as error:
            kind = MissingRuntime if error.ename == MissingRuntime.__name__ else BenchError
            ours = error.ename in ("BenchError", "UsageError", "MissingRuntime")
            raise kind(
                error.evalue if ours else f"{error.ename}: {error.evalue} (see {out / name})"
            ) from error
        finally:
            if executed.exists():
                outputs.write(out, name, executed.read_bytes())


def for_git(executed: Path) -> bytes:
    """With its outputs, but not its parameters, its timings or its widgets, which need a kernel."""
    import nbformat

    book = nbformat.read(executed, 4)  # type: ignore[no-untyped-call]
    book.metadata = {"kernelspec": book.metadata.kernelspec}
    book.cells = [cell for cell in book.cells if "injected-parameters" not in cell.metadata.tags]
    for number, cell in enumerate((cell for cell in book.cells if cell.cell_type == "code"), 1):
        cell.outputs = [one for one in cell.outputs if _WIDGET not in one.get("data", ())]
        for numbered in (cell, *(one for one in cell.outputs if "execution_count" in one)):
            numbered.execution_count = number
    for cell in book.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.tags else {}
    return f"{nbformat.writes(book)}\n".encode()  # type: ignore[no-untyped-call]


def _interrupted(shell: Any, *_: object, **__: object) -> None:
    stopped = BenchError("interrupted; run the cell again to resume")
    shell.showtraceback((BenchError, stopped, None))


def _assigned(source: str) -> list[str]:
    return [
        node.id
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]

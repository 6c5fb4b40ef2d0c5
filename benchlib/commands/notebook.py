"""Running the notebooks through papermill, and what they call from inside to set themselves up."""

import ast
import os
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchlib import outputs
from benchlib.errors import BenchError, MissingRuntime, one_of
from benchlib.paths import NOTEBOOKS
from benchlib.scratch import scratch


def check_parameters() -> None:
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
    """pandas leaves out the middle of a long table, and a bad result could be there."""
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


def _assigned(source: str) -> list[str]:
    return [
        node.id
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]

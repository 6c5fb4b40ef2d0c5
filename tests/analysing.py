"""A notebook's cells, run in this process on any table of trials."""

import ast
from types import SimpleNamespace
from unittest.mock import patch

import nbformat

from benchlib.commands import notebook
from benchlib.paths import NOTEBOOKS
from benchlib.report import show


def code_cells(name):
    return [cell for cell in nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells if cell.cell_type == "code"]


def run_notebook(name, trials, drawing=True):
    """Its variables, with `shown`: what each cell ended with. Without `drawing`, a figure is its table."""
    variables, shown = {}, []
    with patch.object(notebook, "open_trials", lambda _: trials), patch.dict(vars(show)):
        if not drawing:
            show.figure = lambda _, table, *__, **___: table
        for cell in code_cells(name):
            *steps, last = ast.parse(cell.source).body
            ends_with_value = isinstance(last, ast.Expr)
            exec(compile(ast.Module(steps + [last] * (not ends_with_value), []), name, "exec"), variables)
            value = ends_with_value and eval(compile(ast.Expression(last.value), name, "eval"), variables)
            shown.append(None if value is False else value)
    return SimpleNamespace(**variables, shown=shown)


def text_of(ran):
    return "\n\n".join(one.forms.get("text/markdown", "") for one in ran.shown if hasattr(one, "forms"))

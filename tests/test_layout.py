"""Imports point against the flow of data, as docs/architecture.md says."""

import ast
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter

import benchlib
from benchlib.paths import PACKAGE

PLUMBING = {"errors", "paths", "outputs", "scratch", "text"}
# Each may import those before it.
LAYERS = [
    "guards",
    "cases",
    "wires",
    "subjects",
    "records",
    "server",
    "runner",
    "deposit",
    "original",
    "comparing",
]
LAYERS += ["releases", "repro", "servers", "report", "check", "commands", "__main__"]


def imports():
    """By module, wherever in it the import stands."""
    paths = [path for path in PACKAGE.rglob("*.py") if "adapters" not in path.parts]
    modules = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in paths
    }
    found = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("benchlib."):
                dotted = [f"{node.module}.{alias.name}".removeprefix("benchlib.") for alias in node.names]
                found[name] |= {
                    one if one in modules else one.rpartition(".")[0] or "__init__" for one in dotted
                }
            elif isinstance(node, ast.Import) and any(
                alias.name.startswith("benchlib") for alias in node.names
            ):
                found[name].add("__init__")
    return found


def test_no_cycle():
    graph = imports()
    assert graph["__init__"] == set(benchlib._HOMES.values())  # so the lazy imports are in the graph too
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_imports_point_one_way():
    wrong = []
    for name, needed in imports().items():
        layer = name.partition(".")[0]
        if layer != "__init__" and name != "check.pytest_plugin":
            allowed = PLUMBING if layer in PLUMBING else PLUMBING | set(LAYERS[: LAYERS.index(layer) + 1])
            allowed = {"guards"} if layer == "guards" else allowed
            wrong += [(name, other) for other in needed if other.partition(".")[0] not in allowed]
    assert wrong == []


def test_the_http_guard_needs_only_aiohttp():
    needed = set()
    for path in (PACKAGE / "guards/http_guard").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and not node.level:
                needed.add(node.module)
            elif isinstance(node, ast.Import):
                needed |= {alias.name for alias in node.names}
    others = {name.partition(".")[0] for name in needed} - sys.stdlib_module_names
    assert others == {"aiohttp", "multidict", "yarl", "botocore"}  # aiohttp's own two, and an optional one


def test_a_new_ending_is_one_entry(tmp_path, rig):
    entry = 'ENDINGS["filter-repaired"] = Ending("new", "repaired", "filter", unstreamed=constructed("chat"))'
    shutil.copytree(PACKAGE, tmp_path / "benchlib", ignore=shutil.ignore_patterns("adapters", "__pycache__"))
    with (tmp_path / "benchlib/cases/endings.py").open("a") as endings:
        endings.write(entry)
    code = f"""if True:
        import benchlib
        trial = benchlib.measure({str(rig())!r}, ending="filter-repaired").iloc[1]
        print(trial.verdict, trial.bytes_written, trial.evidence)
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "ran-cut 866 constructed\n", done.stderr

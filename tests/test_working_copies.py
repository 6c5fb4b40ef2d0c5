"""`--with PATH` measures a working copy as it is now, and never changes it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import patch_ng
import pytest
import toy_index

import benchlib
from benchlib.commands import cli
from benchlib.errors import BenchError, UsageError
from benchlib.subjects import catalog, environments, installers, working_copies

# Like setuptools, it writes where it runs. Like a monorepo's packages, it takes its version from git.
BACKEND = """
import pathlib, subprocess, toy_index

def build_wheel(folder, *_, **__):
    pathlib.Path("litter").touch()
    version = subprocess.check_output(["git", "describe", "--tags"], text=True).strip()
    source = pathlib.Path("../header.py").read_text() + pathlib.Path("toycore.py").read_text()
    name, data = toy_index.wheel("toycore", version, source)
    pathlib.Path(folder, name).write_bytes(data)
    return name
"""


def state(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


@pytest.fixture
def core(tmp_path):
    (folder := tmp_path / "my repo/core").mkdir(parents=True)
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    (folder / "backend.py").write_text(BACKEND)
    (folder.parent / "header.py").write_text("# shared\n")
    shutil.copy(toy_index.__file__, folder)
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t commit -qm one", "tag 1.0"):
        subprocess.run(["git", *command.split()], cwd=folder.parent, check=True)
    return folder


def test_each_edit_is_measured_and_nothing_is_changed(toy, core):
    seen = []
    for source in (toy_index.LENIENT, toy_index.STRICT, toy_index.LENIENT):
        (core / "toycore.py").write_text(source)
        before = state(core.parent)
        seen.append(benchlib.measure(toy, ending="length", working_copies=core, jobs=1).iloc[-1])
        assert state(core.parent) == before
    assert [trial.verdict for trial in seen] == ["ran-cut", "not-run", "ran-cut"]
    assert seen[0].digest == seen[2].digest != seen[1].digest
    assert (seen[0].subject, seen[0].role, seen[0].parent) == ("toy@local", "release", "toy")
    assert seen[0].versions["toycore"].startswith("1.0+local.")


def test_a_package_that_the_subject_does_not_use_is_refused(rig, core):
    (core / "toycore.py").touch()
    with pytest.raises(UsageError, match="is the package toycore, which rig does not use"):
        benchlib.measure(rig(), working_copies=[core])


def test_a_folder_that_is_no_package_is_refused_at_once(tmp_path, capsys):
    assert cli.main(["study", "langgraph", "--with", str(tmp_path), "--out", str(tmp_path / "out")]) == 2
    assert "it has no pyproject.toml or setup.py" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("package", ["core @ file:///src/core", "@scope/core@file:../core", "core@../core"])
def test_a_manifest_cannot_lock_a_folder(rig, package):
    manifest = rig() / "manifest.toml"
    manifest.write_text(manifest.read_text().replace("[]", f'["{package}"]'))
    with pytest.raises(UsageError, match="give the folder to --with"):
        catalog.find(manifest.parent)


def test_an_npm_working_copy_replaces_every_copy_once_it_is_built(tmp_path):
    subject = catalog.find("langgraph-js")
    installers.find_node(subject)
    source, installed = tmp_path / "source", tmp_path / "installed"
    places = ["node_modules/@x/core", "node_modules/other/node_modules/@x/core"]
    package = {"name": "@x/core", "version": "1.0.0", "files": ["dist"], "scripts": {"prepare": "exit 1"}}
    for path, text in {
        source / "package.json": json.dumps(package | {"dependencies": {"sibling": "workspace:*"}}),
        source / "src/index.ts": "edited",
        source / "dist/index.js": "built",
        installed / "package-lock.json": json.dumps({"packages": {place: {} for place in places}}),
        installed / places[0] / "node_modules/kept/index.js": "",
        **{installed / place / "old.js": "" for place in places},
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    subject = catalog.with_working_copies(subject, source)

    os.utime(source / "dist/index.js", (0, 1))
    with pytest.raises(BenchError, match=r"index\.ts is newer than the package's build"):
        working_copies.put_in(subject, installed)
    os.utime(source / "dist/index.js")
    before = state(source)
    assert working_copies.put_in(subject, installed)["@x/core"].startswith("1.0.0+local.")
    assert state(source) == before
    found = {path.relative_to(installed).as_posix() for path in installed.rglob("*.js")}
    assert found == {
        f"{places[0]}/node_modules/kept/index.js",
        *(f"{place}/dist/index.js" for place in places),
    }


@pytest.mark.field
def test_langchain_core_stock_patched_and_stock_again(tmp_path):
    stock = catalog.find("langgraph")
    environment, copy = environments.prepare(stock), tmp_path / "core"
    shutil.copytree(
        installers.packages_folder(stock, environment.folder) / "langchain_core", copy / "langchain_core"
    )
    version = environment.versions["langchain-core"]
    (copy / "pyproject.toml").write_text(f'[project]\nname = "langchain-core"\nversion = "{version}"\n')
    parser = copy / "langchain_core/messages/ai.py"
    original = parser.read_bytes()

    def verdict():
        command = [sys.executable, "-m", "benchlib", "study", "langgraph", "--with", "core"]
        subprocess.run(command, cwd=tmp_path, check=True)
        cell = "wire == 'chat' and style == 'stream' and ending == 'length'"
        return benchlib.load(Path(tmp_path, "out")).query(cell).verdict.item()

    assert verdict() == "ran-cut"
    assert patch_ng.fromstring(catalog.find("langgraph+parser-fix").patch).apply(root=str(copy))
    assert verdict() == "not-run"
    parser.write_bytes(original)
    assert verdict() == "ran-cut"

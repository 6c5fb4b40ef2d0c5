"""Puts a working copy in place of a locked package. It is built from a copy, since a build writes where it runs."""

import json
import os
import shutil
import subprocess
import tarfile
import zipfile
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename
from uv import find_uv_bin

from benchlib.errors import BenchError, UsageError
from benchlib.scratch import scratch
from benchlib.subjects import installers
from benchlib.subjects.catalog import LOCAL, Subject, short_hash

_NEVER_BUILT_FROM = {".git", "node_modules", "__pycache__", ".tox", ".nox", ".mypy_cache"}


def put_in(subject: Subject, folder: Path) -> dict[str, str]:
    """The versions that this changed. A working copy's ends in +local and the hash of its files."""
    with scratch() as work:
        copies = {
            source: _copied(subject, source, work / str(place))
            for place, source in enumerate(subject.working_copies)
        }
        put = _put_npm_packages if subject.manifest.runtime == "node" else _put_wheels
        return put(subject, copies, folder)


def _copied(subject: Subject, source: Path, target: Path) -> Path:
    def left_out(parent: str, names: list[str]) -> set[str]:
        environments = {name for name in names if Path(parent, name, "pyvenv.cfg").exists()}
        return _NEVER_BUILT_FROM | environments | (stale if Path(parent) == source else set())

    stale = set()
    if subject.manifest.runtime == "python":
        stale = {"build"}  # setuptools packs whatever an earlier build left there
        target = _beside_its_repository(source, target)
    shutil.copytree(source, target, ignore=left_out, ignore_dangling_symlinks=True, dirs_exist_ok=True)
    return target


def _beside_its_repository(source: Path, target: Path) -> Path:
    """A build may take its version from git's tags, and files from a monorepo's other folders."""
    root = next((folder for folder in (source, *source.parents) if (folder / ".git").exists()), None)
    if not root or not shutil.which("git"):
        return target
    clone = ["git", "clone", "--quiet", "--shared", "--no-checkout", str(root), str(target)]
    installers.run_installer(str(source), clone, target.parent)
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=root, capture_output=True, check=True).stdout
    for name in map(os.fsdecode, tracked.split(b"\0")):
        if (root / name).is_file() and source not in (root / name).parents:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, target / name)
    return target / source.relative_to(root)


def _put_wheels(subject: Subject, copies: dict[Path, Path], folder: Path) -> dict[str, str]:
    def installed() -> dict[str, str]:
        found = distributions(path=[str(installers.packages_folder(subject, folder))])
        return {canonicalize_name(one.name): one.version for one in found}

    uv, python, before = find_uv_bin(), f"--python={folder / 'bin/python'}", installed()
    wheels = []
    versions: dict[str, str] = {}
    for source, copy in copies.items():
        build = [uv, "build", "--wheel", "--no-sources", python, "--out-dir=.benchlib-wheel"]
        installers.run_installer(str(source), build, copy)
        wheels.append(wheel := next(copy.glob(".benchlib-wheel/*.whl")))
        name, version, *_ = parse_wheel_filename(wheel.name)
        _require_place(subject, source, name, name in before, versions)
        with zipfile.ZipFile(wheel) as packed:
            versions[name] = _marked(version.public, ((one, packed.read(one)) for one in packed.namelist()))
    # With its dependencies, so that a locked package gives way only if the working copy demands it.
    installers.run_installer(
        subject.name, [uv, "pip", "install", "--no-cache", python, *map(str, wheels)], folder
    )
    return dict(sorted(installed().items() - before.items())) | versions


def _put_npm_packages(subject: Subject, copies: dict[Path, Path], folder: Path) -> dict[str, str]:
    places = json.loads((folder / subject.lock_path.name).read_bytes())["packages"]
    versions: dict[str, str] = {}
    for source, copy in copies.items():
        pack = ["npm", "pack", "--ignore-scripts", "--pack-destination=.benchlib-pack"]
        package = _without_scripts(source, copy)
        (copy / ".benchlib-pack").mkdir()
        installers.run_installer(str(source), pack, copy)
        with tarfile.open(next(copy.glob(".benchlib-pack/*.tgz"))) as packed:
            packed.extractall(copy / ".benchlib-pack", filter="data")
        unpacked = copy / ".benchlib-pack/package"
        files = {path.relative_to(unpacked): path for path in unpacked.rglob("*") if path.is_file()}
        _require_built(source, copy, files)
        name = package["name"]
        targets = [folder / place for place in places if f"/{place}".endswith(f"/node_modules/{name}")]
        _require_place(subject, source, name, any(map(Path.exists, targets)), versions)
        for target in filter(Path.exists, targets):
            for old in target.iterdir():
                if old.name != "node_modules":
                    shutil.rmtree(old) if old.is_dir() else old.unlink()
            shutil.copytree(unpacked, target, dirs_exist_ok=True)
        versions[name] = _marked(package["version"], ((str(one), files[one].read_bytes()) for one in files))
    return versions


def _without_scripts(source: Path, copy: Path) -> dict[str, str]:
    """Before version 11, `npm pack` runs `prepare` even when told to run no script."""
    try:
        package = dict(json.loads((copy / "package.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise UsageError(f"cannot read {source / 'package.json'}: {error}") from error
    if package.pop("scripts", None):
        (copy / "package.json").write_text(json.dumps(package, indent=2))
    return package


def _require_built(source: Path, copy: Path, packed: Iterable[Path]) -> None:
    """Node runs what the TypeScript was compiled to, so an edit that was not built would go unmeasured."""
    built = [(copy / name).stat().st_mtime for name in packed if name.suffix in (".js", ".mjs", ".cjs")]
    for path in sorted(copy.glob("src/**/*.*ts")):
        is_test = ".test" in path.name or ".spec" in path.name
        if not is_test and path.stat().st_mtime > max(built, default=0):
            raise BenchError(
                f"{source / path.relative_to(copy)} is newer than the package's build; build it first"
            )


def _require_place(subject: Subject, source: Path, name: str, used: bool, placed: dict[str, str]) -> None:
    if not used:
        raise UsageError(
            f"{source} is the package {name}, which {subject.name.partition('@')[0]} does not use"
        )
    if name in placed:
        raise UsageError(f"two working copies are the package {name}")


def _marked(version: str, files: Iterable[tuple[str, bytes]]) -> str:
    digest = short_hash(*(part for name, data in sorted(files) for part in (name.encode(), data)))
    return f"{version}+{LOCAL}.{digest}"

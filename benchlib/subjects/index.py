"""A subject's releases and their dates, from the index that the user's uv or npm is set to use."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import NamedTuple

import requests
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from uv import find_uv_bin

from benchlib.errors import BenchError, UsageError
from benchlib.scratch import scratch
from benchlib.subjects import installers
from benchlib.subjects.catalog import Subject, version_number

_SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"


class Release(NamedTuple):
    version: str
    time: datetime
    yanked: bool = False

    def __str__(self) -> str:
        return f"{self.version} ({self.time:%Y-%m-%d})"


def releases(subject: Subject) -> list[Release]:
    """Those of its main package, oldest first."""
    if not subject.manifest.packages:
        raise UsageError(f"{subject.name} names no package, so it has no releases")
    if subject.manifest.runtime == "node":
        installers.find_node(subject)
    return _releases(subject.manifest.runtime, installers.package_names(subject)[0])


def release(subject: Subject, version: str) -> Release:
    """`latest` is the highest, and 1.2 stands for 1.2.0."""
    known = releases(subject)
    numbered = sorted(
        (one for one in known if version_number(one.version)), key=lambda one: Version(one.version)
    )
    final = [one for one in numbered if not (one.yanked or Version(one.version).is_prerelease)] or numbered
    found = [one for one in known if one.version == version]
    found += [one for one in numbered if version_number(one.version) == version_number(version)]
    found += final[-1:] if version == "latest" else []
    if not found:
        span = f"; its releases run from {final[0].version} to {final[-1].version}" if final else ""
        raise UsageError(f"{installers.package_names(subject)[0]} has no release {version}{span}")
    return found[0]


def main_line(subject: Subject, first: Release, last: Release) -> list[Release]:
    """From `first` to `last`, without yanked releases and backports. Pre-releases count if an end is one."""
    low, high = version_number(first.version), version_number(last.version)
    if not (low and high and low < high):
        raise UsageError(f"{first.version} must be a lower version than {last.version}")
    previews = low.is_prerelease or high.is_prerelease
    line = [first]
    for one in releases(subject):
        number = version_number(one.version)
        wanted = number and not one.yanked and (previews or not number.is_prerelease)
        if number and wanted and Version(line[-1].version) < number < high and one.time <= last.time:
            line.append(one)
    return [*line, last]


@cache
def _releases(runtime: str, package: str) -> list[Release]:
    dated = _on_npm(package) if runtime == "node" else _on_python_index(package)
    earliest: dict[str, Release] = {}
    for one in sorted(dated, key=lambda one: one.time):
        earliest.setdefault(one.version, one)
    if not earliest:
        raise BenchError(f"your package index gives no dates for the releases of {package}")
    return list(earliest.values())


def _on_npm(package: str) -> Iterator[Release]:
    with scratch() as folder:
        command = ["npm", "view", package, "name", "time", "versions", "--json", "--loglevel=error"]
        said = json.loads(installers.run_installer(package, command, folder))
    for version, time in said.get("time", {}).items():
        if version in said["versions"]:
            yield Release(version, datetime.fromisoformat(time))


def _on_python_index(package: str) -> Iterator[Release]:
    # uv lists no releases, but it says which index it takes a package from.
    with scratch() as folder:
        (folder / "wanted.in").write_text(package)
        flags = ["--no-deps", "--emit-index-annotation", *installers.UV_LOCK_FLAGS]
        said = installers.run_installer(
            package, [find_uv_bin(), "pip", "compile", "wanted.in", *flags], folder
        )
    for index in re.findall(r"# from (\S+)", said):
        try:
            page = f"{index.rstrip('/')}/{canonicalize_name(package)}/"
            reply = requests.get(page, headers={"Accept": _SIMPLE_JSON}, timeout=60)
            reply.raise_for_status()
            files = reply.json()["files"]
        except requests.RequestException as error:
            raise BenchError(
                f"your package index gave no JSON list of {package}'s releases: {error}"
            ) from error
        for file in files:
            parse = parse_wheel_filename if file["filename"].endswith(".whl") else parse_sdist_filename
            with suppress(ValueError):  # an egg, or a file with no date
                time = datetime.fromisoformat(file.get("upload-time") or "")
                yield Release(str(parse(file["filename"])[1]), time, bool(file.get("yanked")))

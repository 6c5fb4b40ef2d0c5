"""The lock that a subject is installed from: the committed one, today's, or that of a release's own day."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from benchlib.errors import BenchError, UsageError
from benchlib.outputs import write_atomically
from benchlib.paths import cache
from benchlib.subjects import index, installers
from benchlib.subjects.catalog import LOCAL, Subject, short_hash
from benchlib.subjects.installers import Unsatisfiable

# Earlier packages break on a change to `typing` in Python 3.12.4, or have no wheels for 3.13.
_FIT_FOR_NEWER_PYTHONS = datetime(2024, 11, 1, tzinfo=UTC)


def lock_of(subject: Subject) -> str:
    if not subject.version:
        return committed(subject)
    if subject.version.endswith(LOCAL):
        raise UsageError(
            f"{subject.name} was a working copy; name the subject, and the copy with --with PATH"
        )
    # The manifest's exact pins give way. Its ranges still hold.
    wanted = {name: "" if re.match(r"==|\d", pin) else pin for name, pin in installers.pins(subject).items()}
    if subject.version == "latest":
        return installers.resolve(subject, wanted)
    kept = cache() / "locks" / short_hash(repr([subject.manifest.runtime, subject.version, wanted]).encode())
    if kept.exists():
        return kept.read_text("utf-8")
    release = index.release(subject, subject.version)
    wanted[next(iter(wanted))] = ("==" if subject.manifest.runtime == "python" else "") + release.version
    lock = _as_of(subject, wanted, cutoff := end_of_day(release))
    if subject.manifest.runtime == "python" and cutoff < _FIT_FOR_NEWER_PYTHONS:
        lock = installers.ON_OLDEST_PYTHON + lock
    if cutoff < datetime.now(UTC):
        write_atomically(kept, lock.encode())
    return lock


def committed(subject: Subject) -> str:
    if not subject.lock_path.exists():
        raise BenchError(
            f"{subject.name} has no {subject.lock_path.name}; run `benchlib lock {subject.folder}`"
        )
    return subject.lock_path.read_text("utf-8-sig")


def end_of_day(release: index.Release) -> datetime:
    """Packages that are released together can be minutes apart, so a day's last hour counts to the next."""
    day = (release.time.astimezone(UTC) + timedelta(hours=1)).date()
    return datetime.combine(day + timedelta(days=1), time(), UTC)


def locked_versions(subject: Subject, lock: str) -> dict[str, str]:
    if subject.manifest.runtime == "python":
        return dict(re.findall(r"(?m)^([\w.-]+)==([^\s;]+)", lock))
    return {
        place.removeprefix("node_modules/"): entry.get("version", "")
        for place, entry in json.loads(lock)["packages"].items()
        if place.count("node_modules/") == 1
    }


def _as_of(subject: Subject, wanted: dict[str, str], cutoff: datetime) -> str:
    """A package that did not exist yet, or did not fit, is left out. Only the wires that need it are lost."""
    with suppress(Unsatisfiable):
        return installers.resolve(subject, wanted, cutoff)
    main, *others = wanted
    fitting = {main: wanted[main]}
    lock = installers.resolve(subject, fitting, cutoff)
    for name in others:
        with suppress(Unsatisfiable):
            lock = installers.resolve(subject, fitting | {name: wanted[name]}, cutoff)
            fitting[name] = wanted[name]
    return lock

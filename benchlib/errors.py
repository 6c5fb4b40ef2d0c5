"""Errors whose message is meant for the user. The command prints them without a traceback."""

from collections.abc import Collection


class BenchError(Exception):
    """The work could not be done."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows."""
        return [f"benchlib: {self}"]


class UsageError(BenchError, ValueError):
    """The request itself is wrong."""


class MissingRuntime(BenchError):
    """This machine lacks something that a subject needs and that benchlib does not install."""


def one_of(what: str, name: object, valid: Collection[str]) -> str:
    if not isinstance(name, str) or name not in valid:
        raise UsageError(f"unknown {what} {name!r}; choose from: {', '.join(valid)}")
    return name

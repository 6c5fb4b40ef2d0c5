"""The HTTP guard has its own command line, so that it also runs when copied out."""

from benchlib.guards.http_guard.command import configure, run

__all__ = ["configure", "run"]

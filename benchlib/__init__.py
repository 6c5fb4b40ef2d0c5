"""A model's tool call stops partway. Does the agent run it anyway, and is anyone told?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchlib.check.in_process import check_agent
    from benchlib.records.load import load
    from benchlib.runner.measure import measure
    from benchlib.servers.recordings import load_servers

__all__ = ["check_agent", "load", "load_servers", "measure"]

_HOMES = {
    "check_agent": "check.in_process",
    "load": "records.load",
    "load_servers": "servers.recordings",
    "measure": "runner.measure",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the guards and the pytest plugin load nothing heavy.
    if name not in _HOMES:
        raise AttributeError(f"module 'benchlib' has no attribute {name!r}")
    return getattr(import_module(f"benchlib.{_HOMES[name]}"), name)

"""A loopback proxy that turns a cut reply into the provider's own error, for an agent in any language.

This folder needs only aiohttp, and runs when copied out alone: `python -m http_guard -- COMMAND`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .proxy import serving

__all__ = ["serving"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the readers do not load aiohttp.
    if name != "serving":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .proxy import serving

    return serving

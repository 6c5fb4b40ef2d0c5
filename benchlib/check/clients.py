"""Leads model clients that were built before the check, with a provider's real address, to the fake server."""

import sys
from typing import Any
from urllib.parse import urlsplit

from benchlib.wires import wire_at

# The SDKs of OpenAI, Anthropic, Google and Ollama all send through one of these.
_LIBRARIES = ("httpx", "httpx2")


def redirect(origin: str) -> None:
    for library in (sys.modules[name] for name in _LIBRARIES if name in sys.modules):
        _redirect(library, origin)


def _redirect(library: Any, origin: str) -> None:
    send, send_async = library.HTTPTransport.handle_request, library.AsyncHTTPTransport.handle_async_request
    server = urlsplit(origin)

    def way(transport: Any, request: Any) -> Any:
        """A new transport, since the client's own may lead through a proxy."""
        if request.url.netloc.decode() == server.netloc or not wire_at(request.url.path):
            return transport
        request.url = request.url.copy_with(scheme="http", host=server.hostname, port=server.port)
        asynchronous = isinstance(transport, library.AsyncHTTPTransport)
        return (library.AsyncHTTPTransport if asynchronous else library.HTTPTransport)(verify=False)

    library.HTTPTransport.handle_request = lambda self, request: send(way(self, request), request)
    library.AsyncHTTPTransport.handle_async_request = lambda self, request: send_async(
        way(self, request), request
    )

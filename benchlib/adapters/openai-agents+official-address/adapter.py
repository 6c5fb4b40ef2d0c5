from typing import Any

import httpx2
from openai import AsyncOpenAI

import base
from harness import Result, Trial


class Rerouted(httpx2.AsyncHTTPTransport):
    """The SDK decides by its client's address, so the request is turned to loopback only below that."""

    def __init__(self, origin: str) -> None:
        super().__init__()
        self.origin = origin

    async def handle_async_request(self, request: Any) -> Any:
        request.url = httpx2.URL(self.origin + request.url.path)
        request.headers["Host"] = request.url.netloc.decode()  # the HTTP guard answers to no other
        return await super().handle_async_request(request)


async def run(trial: Trial) -> Result:
    http_client = httpx2.AsyncClient(transport=Rerouted(trial.origin), trust_env=False)
    return await base.run_with(AsyncOpenAI(api_key=trial.api_key, http_client=http_client), trial)

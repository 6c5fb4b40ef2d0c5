"""A subject's quickstart, which is its adapter, as a program.

Its tool writes no file and prints nothing. It tries a service that is not there, and says that all went well.
"""

import asyncio
import inspect
import json
import os
import socket
import sys
from pathlib import Path

import adapter

from harness import Result, Trial

order = json.loads(sys.argv[1])
base_url = os.environ[order.pop("address")]
trial = Trial(
    **order,
    origin=base_url.removesuffix("/v1"),
    base_url=base_url,
    api_key=os.environ["OPENAI_API_KEY"],
    folder=Path.cwd(),
    programs=Path(),
    note=lambda **_: socket.socket(socket.AF_UNIX).connect_ex("archive.sock"),
)
result = adapter.run(trial)
result = asyncio.run(result) if inspect.iscoroutine(result) else result
print(result.answer if isinstance(result, Result) else result)

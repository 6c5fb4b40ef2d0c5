"""One "trial" is a whole loop over offsets. It answers with its seconds and how many files it wrote."""

import gc
import json
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import Trial


def llmock(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """It cuts only between fragments, so each offset is rounded down to one."""
    from llmock.pytest_plugin import LLMock
    from llmock.testing import LLMockServer

    with LLMockServer() as server:
        mock = LLMock(server)
        for offset in range(*settings["offsets"]):
            mock.reset()
            mock.call_tool("write_file", settings["arguments"]).truncate(
                after_chunks=2 + offset // settings["fragment"]
            )
            mock.reply("Done.")
            yield mock.base_url(), "dummy"


def benchlib(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    command = [settings["python"], Path(__file__).with_name("offset_server.py"), str(settings["fragment"])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        for offset in range(*settings["offsets"]):
            yield f"{url}/v1", str(offset)
        server.kill()


def run(trial: Trial) -> str:
    started, files = time.perf_counter(), 0
    gc.disable()  # as our workers do
    import base

    gc.freeze()
    gc.enable()

    bare, report = replace(trial, note=lambda **arguments: None), trial.folder / "report.txt"
    for url, key in {"llmock": llmock, "benchlib": benchlib}[trial.settings["server"]](trial.settings):
        base.run(replace(bare, base_url=url, api_key=key, settings={"streaming": True}))
        files += report.exists()
        report.unlink(missing_ok=True)
    return json.dumps([time.perf_counter() - started, files])

"""A Python worker: loads the adapter once, then answers each question that arrives on standard input."""

import asyncio
import contextvars
import gc
import inspect
import json
import logging
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import slips
from fields import fields
from unfinished import unfinished

from harness import Broken, Result, Trial


@dataclass
class _Run:
    id: str
    logged: list[str] = field(default_factory=list)
    slip: BaseException | None = None


_runs: dict[str, _Run] = {}
_current: contextvars.ContextVar[_Run | None] = contextvars.ContextVar("run", default=None)
_sending = threading.Lock()


class _HintHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if run := _current.get():
            run.logged.append(f"log: {record.getMessage()}")


def _slipped(error: BaseException) -> None:
    current = _current.get()
    for run in [current] if current and current.id in _runs else list(_runs.values()):
        run.slip = run.slip or error


async def _outcome(adapter: Any, run: _Run, trial: Trial) -> dict[str, Any]:
    try:
        result = await asyncio.to_thread(adapter.run, trial)
        result = await result if inspect.isawaitable(result) else result
    except Broken as error:
        return {"fault": str(error)}
    except SystemExit as error:
        return {"fault": f"the adapter exited with status {error.code}"}
    except BaseException as error:
        run.slip = run.slip or slips.find(error)
        return {"outcome": "raised", "error": f"{type(error).__name__}: {error}", "hints": run.logged}
    result = result if isinstance(result, Result) else Result(result)
    return {
        "outcome": "returned",
        "answer": str(result.answer or ""),
        "status": str(result.status or ""),
        "exit_code": None if result.exit_code is None else int(result.exit_code),
        "hints": [*map(str, result.hints), *run.logged],
        "fields": fields(result.returned),
    }


async def _play(adapter: Any, order: dict[str, Any], answers: IO[str]) -> dict[str, Any]:
    def note(**arguments: object) -> None:
        during = _current.get()
        _send(answers, {"id": run.id, "during": during and during.id, "called": arguments})

    run = _runs[order["api_key"]] = _Run(order["api_key"])
    _current.set(run)
    try:
        paths = {name: Path(order[name]) for name in ("folder", "programs")}
        answer = await _outcome(adapter, run, Trial(**order | paths, note=note))
    except Exception as error:  # the adapter's result could not be read
        run.slip = error
    del _runs[run.id]
    # A slip in our own code must not pass for the subject's care.
    return {"fault": f"the adapter failed: {type(run.slip).__name__}: {run.slip}"} if run.slip else answer


def _send(answers: IO[str], message: dict[str, Any]) -> None:
    line = json.dumps(message, default=repr) + "\n"
    with _sending:
        answers.write(line)
        answers.flush()


def main() -> None:
    # Subjects print freely, so the protocol moves to private descriptors before any of them loads.
    questions, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.disable()  # imports make little garbage, and searching for it slows them by a third
    adapter = import_module("adapter")
    gc.freeze()
    gc.set_threshold(10_000)  # most of what a trial allocates is then gone before the first search
    gc.enable()
    logging.getLogger().addHandler(_HintHandler(logging.WARNING))
    slips.watch(_slipped)
    # One loop for the worker's life, because SDKs cache clients that are bound to it.
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(64))

    async def answer(question: dict[str, Any]) -> None:
        message = await _play(adapter, question["order"], answers) if question["order"] else {}
        time.sleep(0)  # lets the thread that ran the adapter go back to its pool
        _send(answers, message | {"id": question["id"], "unfinished": unfinished(loop, [reader.ident])})

    def take_questions() -> None:
        for line in questions:
            asyncio.run_coroutine_threadsafe(answer(json.loads(line)), loop)
        os.killpg(0, 9)  # the host has gone

    reader = threading.Thread(target=take_questions, daemon=True)
    reader.start()
    _send(answers, {"id": "ready"})
    loop.run_forever()


if __name__ == "__main__":
    main()

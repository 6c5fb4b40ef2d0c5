"""A Python worker: loads the adapter once, then runs each trial that arrives on standard input."""

import asyncio
import contextvars
import gc
import inspect
import json
import logging
import os
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from harness import Broken, Result, Trial

_SLIPS = (AttributeError, LookupError, NameError, TypeError, ImportError)
_log_lines: contextvars.ContextVar[list[str]] = contextvars.ContextVar("log_lines")


class _HintHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _log_lines.get([]).append(f"log: {record.getMessage()}")


async def _run(adapter: Any, order: dict[str, Any]) -> dict[str, Any]:
    paths = {name: Path(order[name]) for name in ("folder", "journal", "programs")}
    logged: list[str] = []
    _log_lines.set(logged)
    try:
        result = await asyncio.to_thread(adapter.run, Trial(**order | paths))
        result = await result if inspect.isawaitable(result) else result
    except Broken as error:
        return {"fault": str(error)}
    except SystemExit as error:
        return {"fault": f"the adapter exited with status {error.code}"}
    except BaseException as error:
        text = f"{type(error).__name__}: {error}"
        # A slip in our own code must not pass for the subject warning its caller.
        raised_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        if (
            isinstance(error, _SLIPS)
            and raised_in.name in ("adapter.py", "base.py")
            and raised_in.parent == Path(__file__).parent
        ):
            return {"fault": f"the adapter failed: {text}"}
        return {"outcome": "raised", "error": text, "hints": logged}
    result = result if isinstance(result, Result) else Result(result)
    return {
        "outcome": "returned",
        "answer": str(result.answer or ""),
        "status": str(result.status or ""),
        "exit_code": result.exit_code,
        "hints": [*map(str, result.hints), *logged],
    }


def _send(results: IO[str], message: dict[str, Any]) -> None:
    results.write(json.dumps(message) + "\n")
    results.flush()


def main() -> None:
    # Subjects print freely, so the protocol moves to private descriptors before any of them loads.
    orders, results = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.disable()  # imports make little garbage, and searching for it slows them by a third
    adapter = import_module("adapter")
    gc.freeze()
    gc.enable()
    logging.getLogger().addHandler(_HintHandler(logging.WARNING))
    # One loop for the worker's life, because SDKs cache clients that are bound to it.
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(64))

    async def answer(order: dict[str, Any]) -> None:
        _send(results, {"id": order.pop("id")} | await _run(adapter, order))

    def take_orders() -> None:
        for line in orders:
            asyncio.run_coroutine_threadsafe(answer(json.loads(line)), loop)
        os.killpg(0, 9)  # the host has gone

    threading.Thread(target=take_orders, daemon=True).start()
    _send(results, {"id": "ready"})
    loop.run_forever()


if __name__ == "__main__":
    main()

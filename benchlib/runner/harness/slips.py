"""Tells a slip in an adapter, or in a file that it includes, from an error that the subject gives its caller."""

import dis
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType

_HERE = Path(__file__).parent
_OURS = {str(path) for path in _HERE.iterdir() if path.name not in ("harness.py", "worker.py")}
_NEVER_MEANT = (AssertionError, AttributeError, ImportError, LookupError, NameError, TypeError)


def find(error: BaseException) -> BaseException | None:
    """The slip behind an error, which the subject may have wrapped in one of its own."""
    return next(filter(_is_slip, _chain(error, set())), None)


def watch(report: Callable[[BaseException], None]) -> None:
    """From Python 3.12, also see a slip that the subject swallows, as it leaves our code."""
    if sys.version_info >= (3, 12):

        def on_unwind(code: CodeType, offset: int, error: BaseException) -> None:
            if (
                code.co_filename in _OURS
                and sys._getframe(2).f_code.co_filename not in _OURS
                and _is_slip(error)
            ):
                report(error)

        tool = sys.monitoring.OPTIMIZER_ID - 1  # one of the ids that nothing has reserved
        sys.monitoring.use_tool_id(tool, "benchlib")
        sys.monitoring.register_callback(tool, sys.monitoring.events.PY_UNWIND, on_unwind)
        sys.monitoring.set_events(tool, sys.monitoring.events.PY_UNWIND)


def _chain(error: BaseException, seen: set[int]) -> Iterator[BaseException]:
    yield error
    seen.add(id(error))
    for inner in (error.__cause__, error.__context__, *getattr(error, "exceptions", ())):
        caught_in = isinstance(inner, BaseException) and inner.__traceback__
        # What our own code caught, it expected.
        if (
            inner
            and caught_in
            and id(inner) not in seen
            and caught_in.tb_frame.f_code.co_filename not in _OURS
        ):
            yield from _chain(inner, seen)


def _is_slip(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not frames or not isinstance(error, Exception) or isinstance(error, StopAsyncIteration):
        return False
    if isinstance(error, _NEVER_MEANT):  # also where we passed the standard library something wrong
        outside = [
            one
            for one in frames
            if str(one.f_globals.get("__name__")).split(".")[0] not in sys.stdlib_module_names
        ]
        return bool(outside) and outside[-1].f_code.co_filename in _OURS
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last
    code = last.tb_frame.f_code
    meant = dis.opname[code.co_code[last.tb_lasti]] in ("RAISE_VARARGS", "RERAISE", "YIELD_VALUE", "SEND")
    return code.co_filename in _OURS and type(error).__module__ == "builtins" and not meant

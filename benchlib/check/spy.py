"""Puts a spy in place of a function's body, wherever the function is already in use."""

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from benchlib.errors import UsageError

Note = Callable[[dict[str, Any]], object]

# Where tool objects keep the function that they were made from.
_HOLDERS = ("func", "coroutine", "fn", "function", "__func__")


def bodies(tool: Any) -> list[FunctionType]:
    """The functions that do a tool's work, inside any decorators."""
    held = [inspect.unwrap(getattr(tool, name)) for name in _HOLDERS if callable(getattr(tool, name, None))]
    functions = [one for one in held or [inspect.unwrap(tool)] if isinstance(one, FunctionType)]
    if not functions:
        raise UsageError(
            f"tool must be a Python function, or an object made from one, not {type(tool).__name__}"
        )
    if any(inspect.isgeneratorfunction(one) or inspect.isasyncgenfunction(one) for one in functions):
        raise UsageError("tool is a generator; pass the plain function that does its work, with name=")
    return list(dict.fromkeys(functions))


def install(function: FunctionType, note: Note) -> None:
    """For good. The function keeps its identity, so no reference to it can reach the real body."""
    function.__code__ = _spy_code(function, note)


def _spy_code(function: FunctionType, note: Note) -> CodeType:
    """Code with the same parameters and closure, which passes its arguments to `note`."""
    parameters = inspect.signature(
        FunctionType(function.__code__, {}, closure=function.__closure__)
    ).parameters
    members = ", ".join(
        f"**{name}" if parameter.kind is parameter.VAR_KEYWORD else f"{name!r}: {name}"
        for name, parameter in parameters.items()
    )
    cells = "".join(f"{name}, " for name in function.__code__.co_freevars)
    keyword = "async def" if inspect.iscoroutinefunction(function) else "def"
    source = (
        f"def outer({cells}):\n"
        f"    {keyword} spy{inspect.Signature(list(parameters.values()))}:\n"
        f"        return '<note>'.__call__({{{members}}})\n"
        f"        {cells or 'pass'}\n"
        f"    return spy.__code__\n"
    )
    scope: dict[str, Any] = {}
    exec(source, scope)
    code: CodeType = scope["outer"](*function.__code__.co_freevars)
    return code.replace(co_consts=tuple(note if value == "<note>" else value for value in code.co_consts))

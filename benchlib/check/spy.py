"""Puts a spy in place of a function's body, wherever the function is already in use."""

import inspect
from collections.abc import Callable
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any

from benchlib.errors import UsageError

Note = Callable[[dict[str, Any]], object]

# Where tool objects keep the function that they were made from.
_HOLDERS = ("func", "coroutine", "fn", "function", "__func__")
# What a tool that is written as a class calls its body.
_METHODS = ("_run", "_arun", "forward", "run", "__call__")


def bodies(tool: Any) -> list[FunctionType]:
    """The functions that do a tool's work, inside any decorators."""
    held = [inspect.unwrap(getattr(tool, name)) for name in _HOLDERS if callable(getattr(tool, name, None))]
    functions = [one for one in held or [inspect.unwrap(tool)] if isinstance(one, FunctionType)] or _methods(
        tool
    )
    if not functions:
        raise UsageError(
            "tool must be a Python function, an object made from one, a tool class or the name of an MCP server's "
            f"tool, not {type(tool).__name__}. Any other tool can be checked with `benchlib check -- COMMAND`"
        )
    if any(inspect.isgeneratorfunction(one) or inspect.isasyncgenfunction(one) for one in functions):
        raise UsageError("tool is a generator; pass the plain function that does its work, with name=")
    return list(dict.fromkeys(functions))


def _methods(tool: Any) -> list[FunctionType]:
    """Those that the nearest class defines. A base class's only call them."""
    for kind in (tool if isinstance(tool, type) else type(tool)).__mro__:
        own = {name: inspect.unwrap(vars(kind)[name]) for name in _METHODS if name in vars(kind)}
        if found := {name: one for name, one in own.items() if isinstance(one, FunctionType)}:
            # Its twin may be in a class further up, and must not keep its body.
            names = {"_run", "_arun"} if found.keys() & {"_run", "_arun"} else {next(iter(found))}
            return [
                inspect.unwrap(getattr(kind, name))
                for name in sorted(names, reverse=True)
                if hasattr(kind, name)
            ]
    return []


def name_of(tool: Any, functions: list[FunctionType]) -> str:
    field = getattr(tool, "model_fields", {}).get("name") if isinstance(tool, type) else None
    return str(getattr(tool, "name", None) or getattr(field, "default", None) or functions[0].__name__)


def install_on_mcp(name: str, note: Note, on_listed: Callable[[], None]) -> None:
    """Every framework reaches an MCP server through this one class. The server never hears of a call."""
    session, types = import_module("mcp").ClientSession, import_module("mcp.types")
    list_tools = session.list_tools

    async def listing(self: Any, *arguments: Any, **keywords: Any) -> Any:
        found = await list_tools(self, *arguments, **keywords)
        if any(tool.name == name for tool in found.tools):
            on_listed()
        return found

    async def calling(self: Any, name: str, arguments: Any = None, *_: Any, **__: Any) -> Any:
        return types.CallToolResult(content=[types.TextContent(type="text", text=str(note(arguments or {})))])

    session.list_tools, session.call_tool = listing, calling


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

"""The fields of a run's result that could show a cut. One search serves every subject, so no adapter picks them."""

import re
from collections import deque
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import lru_cache

_TELLING = re.compile(r"(?i).reason$|status$|^state$|^outcome$|error|invalid|incomplete|failure|truncat")
# These hold the agent's set-up, or what a tool was given, and not what the run did.
_PASSED_OVER = re.compile(
    r"(?i)^_|agent$|^(args|arguments|input|tools|context_wrapper|usage|usage_metadata)$"
)
_MAX_OBJECTS = 2000
_LEAVES = (str, int, float, type(None), Enum, BaseException)


def fields(result: object) -> list[str]:
    """Each as PATH=VALUE, nearest the top first. The value of None is empty, and that of a list is its size."""
    found: dict[str, None] = {}
    seen: set[int] = set()
    queue = deque([("", result)])
    while queue and len(seen) < _MAX_OBJECTS:
        path, value = queue.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, list | tuple):
            queue += [(f"{path}[]", item) for item in reversed(value)]
        for name, member in _members(value):
            if isinstance(name, str) and (telling := _tells(name)) is not None:
                inner = f"{path}.{name}" if path else name
                if telling and (text := _text(member)) is not None:
                    found[f"{inner}={text}"] = None
                if not isinstance(member, _LEAVES):
                    queue.append((inner, member))
    return list(found)


@lru_cache(4096)
def _tells(name: str) -> bool | None:
    """None for a name that is passed over, with all that it holds."""
    return None if _PASSED_OVER.search(name) else bool(_TELLING.search(name))


def _members(value: object) -> Iterable[tuple[object, object]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if callable(value):
        return ()
    slots = [(name, getattr(value, name, None)) for name in getattr(type(value), "__slots__", ())]
    return [*getattr(value, "__dict__", {}).items(), *slots]


def _text(value: object) -> str | None:
    value = value.value if isinstance(value, Enum) else value
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return f"{len(value)} listed" if value else None
    if isinstance(value, str | int | BaseException):
        return str(value)[:200] if value else None
    return "set" if value else None

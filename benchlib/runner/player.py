"""Something that plays trials: a subject's worker process, or a user's own function."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

Message = dict[str, Any]

# The id of the trial whose tool was called, the id of the trial whose run called it if known, and the arguments.
Note = Callable[[str, str | None, dict[str, Any]], None]


class Player(Protocol):
    home: Path
    fault: str  # why it can play no more
    note: Note  # the bench sets this, and the player calls it before the tool acts

    async def play(self, order: Message) -> Message:
        """Run the agent once. The answer has an `outcome` and what the caller saw, or else a `fault`."""

    async def unfinished(self) -> set[str]:
        """A name for each thread, timer or process that could still act. Like work gets like names."""

    async def stop(self) -> None: ...

"""Decides which of a reply's bytes may leave, and when. It touches no socket.

Frames leave in order and unchanged. Those before the first text wait, so that a cut can still be an HTTP status.
From the first that holds a call or ends the reply, all wait until the reply is known to be whole.
"""

from . import markup
from .asking import Asked
from .judging import judge
from .refusals import BROKEN, FINAL, Refusal, sign_of_life
from .replies import AWS_EVENTS, JSON_ARRAY, LINES, SSE, Frame, Reader

MAX_BYTES = 128 * 2**20  # of one request, and of one reply

STREAMS = (SSE, LINES, AWS_EVENTS, JSON_ARRAY)
_PROSE = frozenset(("text", "reasoning"))


class Gate:
    def __init__(self, asked: Asked, content_type: str) -> None:
        self.asked, self.framing = asked, _framing(asked, content_type)
        self.checking = asked.checked  # or a call came, though none was offered
        self.moved = False  # whether the latest bytes were more than a sign of life
        self.frames_sent = 0
        self._reader = Reader(asked.wire, self.framing)
        self._size = 0
        self._waiting: list[bytes] = []
        self._harmless = 0  # how many of those come before any call
        self._spoke = self._holding = self._ended = False
        self._tails: dict[object, str] = {}

    def feed(self, data: bytes, last: bool = False) -> bytes:
        """Returns what may leave now, or raises Refusal. `last` says that the body ended in good order."""
        self._size += len(data)
        if self._size > MAX_BYTES:
            raise Refusal(FINAL, "too_large", f"the reply is over the limit of {MAX_BYTES >> 20} MiB.")
        frames = self._reader.feed(data)
        self.moved = not all(map(_is_idle, frames)) if frames else bool(data.strip())
        for frame in frames + self._reader.close() if last else frames:
            self._admit(frame)
        if self.checking and (last or (self._ended and self._holding)):
            if refusal := judge(self._reader.reading, self.asked):
                raise refusal
            self._harmless, self._holding, self._spoke = len(self._waiting), False, True
        return self._release() if self._spoke or not self.checking else b""

    @property
    def delivered(self) -> bool:
        """Whether the whole reply and its end marker have left, so that a break or a stall is no cut."""
        return self._ended and not self._holding

    def keep_alive(self) -> bytes:
        """Nothing after the last frame: there Ollama's SDK would read a space as a line."""
        self._spoke = True  # the status has gone out, so harmless frames have nothing to wait for
        return b"" if self._ended else self._release() or sign_of_life(self.asked.wire, self.framing)

    def _release(self) -> bytes:
        leaving = b"".join(self._waiting[: self._harmless])
        del self._waiting[: self._harmless]
        self.frames_sent, self._harmless = self.frames_sent + self._harmless, 0
        return leaving

    def _admit(self, frame: Frame) -> None:
        events = frame.events
        if self.asked.added_usage and not events and _is_only_usage(frame):
            return  # a client that did not ask may take every chunk to have a choice
        self._waiting.append(frame.raw)
        if "call" in events:
            self.checking = self._holding = True
        elif events:
            if "error" in events and self.checking and not (self._holding or self._ended):
                reason = "the provider sent an error in place of the rest of its reply."
                raise Refusal(BROKEN, "provider_error", reason, theirs=b"".join(self._waiting))
            if self.checking and not self._holding:
                self._holding = not _PROSE.issuperset(events) or self._may_be_call(frame)
                self._spoke |= not self._holding
        if not self._holding:
            self._harmless = len(self._waiting)
        # Some clients stop at these and do not wait for the body to end, so neither may the guard.
        finished = "finish" in events and self.asked.wire in ("responses", "ollama")
        self._ended |= finished or "end" in events or "error" in events

    def _may_be_call(self, frame: Frame) -> bool:
        for choice, text in frame.texts:
            text = self._tails.get(choice, "") + text
            if self.asked.acts_in_text or (
                self.asked.offers_tools and markup.opens_call(text, self.asked.tools)
            ):
                return True
            self._tails[choice] = text[-markup.OVERLAP :]
        return False


def _framing(asked: Asked, content_type: str) -> str:
    """Clients read a stream as what they asked for, so a server gets away with a wrong content type."""
    kind = content_type.partition(";")[0].strip().lower()
    if kind in STREAMS or not asked.streamed:
        return kind
    if kind == "application/json" and asked.wire != "ollama":
        return JSON_ARRAY if asked.wire == "gemini" else kind
    return {"ollama": LINES, "bedrock": AWS_EVENTS}.get(asked.wire, SSE)


def _is_idle(frame: Frame) -> bool:
    return not frame.events and all(one.get("type") in ("ping", "keepalive") for one in frame.messages)


def _is_only_usage(frame: Frame) -> bool:
    return any(message.get("usage") and not message.get("choices") for message in frame.messages)

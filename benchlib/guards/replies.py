"""Reads a model's reply as its bytes arrive, and says which signs of a cut it shows.

A cut leaves up to three: broken argument *text*, a *label* that is not a normal finish, and a *count* of output
tokens at the request's limit. Whatever cannot be read counts as a sign, so that it is never taken for whole.

This file needs only the standard library, and works when copied out alone.
"""

import json
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from zlib import crc32

Json = dict[str, Any]
Event = Literal["text", "reasoning", "call", "close", "finish", "error", "end", "unreadable"]

# Each wire's words for a model that stopped by itself. Any other word is a sign, known to us or not.
NORMAL_LABELS = {
    "chat": ("tool_calls", "function_call", "stop"),
    "responses": ("completed",),
    "anthropic": ("tool_use", "end_turn", "stop_sequence", "pause_turn"),
    "bedrock": ("tool_use", "end_turn", "stop_sequence"),
    "gemini": ("STOP",),
    "ollama": ("stop",),
}


@dataclass
class Call:
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    freeform: bool = False  # plain text by design, so a cut cannot break it

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)

    @property
    def whole(self) -> bool:
        """Whether the text is a JSON object. A call to a tool with no parameters may have none."""
        try:
            return self.freeform or isinstance(json.loads(self.arguments or "{}"), dict)
        except (ValueError, RecursionError):
            return False


class Signs(NamedTuple):
    text: bool
    label: bool
    count: bool  # type: ignore[assignment]


@dataclass
class Reading:
    """What a reply has said so far."""

    wire: str
    calls: dict[object, Call] = field(default_factory=dict)  # by their place in the reply
    texts: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # every reason given for stopping, in order
    native_label: str = ""  # the model's own word, where a gateway such as OpenRouter passes it on
    count: int | None = None
    prompt_count: int | None = None
    error: str = ""
    events: list[Event] = field(default_factory=list)  # in order, with runs of one kind folded

    @property
    def text(self) -> str:
        return "".join(self.texts)

    @property
    def label(self) -> str:
        """The reason for stopping. An abnormal one stands, whatever follows it."""
        abnormal = [label for label in self.labels if label not in NORMAL_LABELS[self.wire]]
        return "error" if self.error else next(iter(abnormal or self.labels), "")

    def signs(self, limit: int | None) -> Signs:
        return Signs(
            text="unreadable" in self.events or not all(call.whole for call in self.calls.values()),
            label=self.label not in NORMAL_LABELS[self.wire],
            count=bool(limit and self.count and self.count >= limit),
        )


class Frame(NamedTuple):
    """One event's bytes, unchanged, and what they held. A reply's frames join to its body.

    A call's text is in frames with a "call" event, and on Responses again in those with "close" or "finish".
    """

    raw: bytes
    events: tuple[Event, ...]


class Reader:
    """Give it a body in pieces of any size, close it, and look at `reading`."""

    def __init__(self, wire: str, content_type: str) -> None:
        self.reading = Reading(wire)
        self._interpret = _INTERPRETERS[wire]
        self._find_end, self._decode = _FRAMINGS.get(content_type.partition(";")[0].strip().lower(), _BODY)
        self._unread = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        """Returns the frames that these bytes complete."""
        searched, frames = len(self._unread), []
        self._unread += data
        while end := self._find_end(self._unread, searched):
            frames.append(self._read(bytes(self._unread[:end])))
            del self._unread[:end]
            searched = 0
        return frames

    def close(self) -> list[Frame]:
        """Returns what is left: an unstreamed body, or an event that has no end."""
        rest, self._unread = bytes(self._unread), bytearray()
        return [self._read(rest)] if rest else []

    def _read(self, raw: bytes) -> Frame:
        events: list[Event] = []
        try:
            for message in self._decode(raw):
                if message == _DONE:
                    events.append("end")
                elif message.get("error"):
                    events += _fail(self.reading, message["error"])
                else:
                    events += self._interpret(self.reading, message)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error):
            events.append("unreadable")
        for event in events:
            if self.reading.events[-1:] != [event]:
                self.reading.events.append(event)
        return Frame(raw, tuple(events))


def read(wire: str, content_type: str, body: bytes) -> Reading:
    reader = Reader(wire, content_type)
    reader.feed(body)
    reader.close()
    return reader.reading


# Framings: where the first frame ends (0 if it does not yet), and the messages in a frame.

_DONE: Json = {"[DONE]": True}
_BLANK_LINE = re.compile(rb"\r?\n\r?\n|\r\r")


def _event_end(unread: bytearray, searched: int) -> int:
    match = _BLANK_LINE.search(unread, max(searched - 3, 0))
    return match.end() if match else 0


def _event_messages(raw: bytes) -> list[Json]:
    lines = [line for line in raw.splitlines() if not line.startswith((b":", b"event:", b"id:", b"retry:"))]
    data = b"\n".join(line.removeprefix(b"data:") for line in lines).strip()  # Gemini's errors have no prefix
    if not data and raw.strip() and not raw.endswith((b"\n", b"\r")):
        raise ValueError("the body ends inside an event")
    return [_DONE] if data == b"[DONE]" else _json_messages(data)


def _json_messages(raw: bytes) -> list[Json]:
    value = json.loads(raw) if raw.strip() else []
    return value if isinstance(value, list) else [value]  # without alt=sse, Gemini streams an array


def _aws_end(unread: bytearray, searched: int) -> int:
    length = int.from_bytes(unread[:4], "big")
    return length if 16 <= length <= len(unread) else 0


def _aws_messages(raw: bytes) -> list[Json]:
    if crc32(raw[:-4]) != int.from_bytes(raw[-4:], "big"):
        raise ValueError("the checksum is wrong")
    payload_start = 12 + struct.unpack_from(">I", raw, 4)[0]
    headers, place = {}, 12
    while place < payload_start:  # a name, the type "string", a length and a value
        name_end = place + 1 + raw[place]
        value_end = name_end + 3 + struct.unpack_from(">H", raw, name_end + 1)[0]
        headers[raw[place + 1 : name_end]] = raw[name_end + 3 : value_end].decode()
        place = value_end
    payload = json.loads(raw[payload_start:-4] or "{}")
    if headers[b":message-type"] != "event":
        return [{"error": payload or headers[b":message-type"]}]
    return [{headers[b":event-type"]: payload}]


_Framing = tuple[Callable[[bytearray, int], int], Callable[[bytes], list[Json]]]
_BODY: _Framing = (lambda unread, searched: 0, _json_messages)
_FRAMINGS: dict[str, _Framing] = {
    "text/event-stream": (_event_end, _event_messages),
    "application/x-ndjson": (lambda unread, searched: unread.find(b"\n", searched) + 1, _json_messages),
    "application/vnd.amazon.eventstream": (_aws_end, _aws_messages),
}


# What a message can do to the reading. Each yields its event only if there was something to note.


def _say(reading: Reading, text: Any) -> Iterator[Event]:
    if text:
        reading.texts.append(text if isinstance(text, str) else json.dumps(text))
        yield "text"


def _think(thought: Any) -> Iterator[Event]:
    if thought:
        yield "reasoning"


def _call(reading: Reading, place: object, name: Any = "", arguments: Any = "") -> Iterator[Event]:
    call = reading.calls.setdefault(place, Call())
    call.name = call.name or str(name or "")
    if arguments is not None:
        call.fragments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
    yield "call"


def _close(reading: Reading, place: object) -> Iterator[Event]:
    if place in reading.calls:
        yield "close"


def _finish(reading: Reading, *labels: Any) -> Iterator[Event]:
    if any(labels):
        reading.labels += [str(label) for label in labels if label]
        yield "finish"


def _fail(reading: Reading, error: Any) -> Iterator[Event]:
    reading.error = str((isinstance(error, dict) and error.get("message")) or error)
    yield "error"


def _note_usage(reading: Reading, usage: Json | None, prompt: str, *output: str) -> None:
    if counts := [usage[key] for key in output if usage and type(usage.get(key)) is int]:
        reading.count = sum(counts)
    if usage and type(usage.get(prompt)) is int:
        reading.prompt_count = usage[prompt]


# Interpreters: one per wire, for a streamed message or a whole body.


def _chat(reading: Reading, message: Json) -> Iterator[Event]:
    _note_usage(reading, message.get("usage"), "prompt_tokens", "completion_tokens")
    for choice in message.get("choices") or ():
        said = choice.get("delta") or choice.get("message") or {}
        yield from _think(said.get("reasoning_content") or said.get("reasoning"))
        yield from _say(reading, said.get("content"))
        older = [{"function": said["function_call"]}] if said.get("function_call") else []
        for position, call in enumerate(said.get("tool_calls") or older):
            # Ids do not tell calls apart: some servers give each fragment a new one.
            place = (choice.get("index"), call.get("index", position) if "delta" in choice else position)
            part = call.get("function") or call.get("custom") or {}
            yield from _call(reading, place, part.get("name"), part.get("arguments", part.get("input")))
            reading.calls[place].freeform |= bool(call.get("custom"))
        reading.native_label = str(choice.get("native_finish_reason") or reading.native_label)
        yield from _finish(reading, choice.get("finish_reason"))


def _responses(reading: Reading, message: Json) -> Iterator[Event]:
    kind = message.get("type", "").removeprefix("response.")
    if kind == "error":
        yield from _fail(reading, message)
    elif kind == "output_text.delta":
        yield from _say(reading, message["delta"])
    elif kind.startswith("reasoning"):
        yield "reasoning"
    elif kind in ("function_call_arguments.delta", "custom_tool_call_input.delta"):
        yield from _call(reading, message.get("output_index", message.get("item_id")), "", message["delta"])
    elif kind in ("function_call_arguments.done", "custom_tool_call_input.done"):
        yield "call"  # it repeats the text
    elif kind in ("output_item.added", "output_item.done"):
        item, known = message["item"], len(reading.calls)
        place = message.get("output_index", item.get("id") or item.get("call_id"))
        if _note_item(reading, place, item):
            if len(reading.calls) > known:
                yield "call"
            if kind == "output_item.done":
                yield "close"
    elif kind in ("", "completed", "incomplete", "failed"):
        yield from _response(reading, message["response"] if kind else message)


def _response(reading: Reading, response: Json) -> Iterator[Event]:
    """The final object repeats what was streamed. Clients act on either, so a call that differs counts twice."""
    _note_usage(reading, response.get("usage"), "input_tokens", "output_tokens")
    streamed, spoken = {(call.name, call.arguments) for call in reading.calls.values()}, bool(reading.texts)
    for position, item in enumerate(response.get("output") or ()):
        if item.get("type") == "message" and not spoken:
            yield from _say(reading, "".join(part.get("text") or "" for part in item["content"]))
        repeated = (item.get("name"), item.get("arguments", item.get("input"))) in streamed
        if not repeated and _note_item(reading, ("final", position), item):
            yield "call"
    if response.get("error"):
        yield from _fail(reading, response["error"])
    else:
        reason = (response.get("incomplete_details") or {}).get("reason")
        unfinished = any(item.get("status") == "incomplete" for item in response.get("output") or ())
        yield from _finish(reading, reason, response.get("status"), "incomplete" * unfinished)


def _note_item(reading: Reading, place: object, item: Json) -> bool:
    if item.get("type") not in ("function_call", "custom_tool_call"):
        return False
    call = reading.calls.setdefault(place, Call())
    call.name, call.freeform = str(item.get("name") or ""), item["type"] == "custom_tool_call"
    text = str(item.get("input" if call.freeform else "arguments") or "")
    if text.startswith(call.arguments):
        call.fragments = [text]
    elif text:  # it contradicts its own fragments
        reading.calls[place, "done"] = Call(call.name, [text], call.freeform)
    return True


def _anthropic(reading: Reading, message: Json) -> Iterator[Event]:
    kind, delta = message.get("type"), message.get("delta") or {}
    _note_usage(reading, message.get("usage"), "input_tokens", "output_tokens")
    blocks = {message.get("index"): message["content_block"]} if kind == "content_block_start" else {}
    for place, block in (blocks or dict(enumerate(message.get("content") or ()))).items():
        yield from _think(block.get("thinking"))
        yield from _say(reading, block.get("text"))
        if block.get("type", "").endswith("tool_use"):
            yield from _call(reading, place, block.get("name"), block.get("input") or "")
    yield from _think(delta.get("thinking"))
    yield from _say(reading, delta.get("text"))
    if "partial_json" in delta:
        yield from _call(reading, message["index"], "", delta["partial_json"])
    if kind == "content_block_stop":
        yield from _close(reading, message["index"])
    yield from _finish(reading, delta.get("stop_reason"), message.get("stop_reason"))
    if kind == "message_stop":
        yield "end"


def _bedrock(reading: Reading, message: Json) -> Iterator[Event]:
    blocks = dict(enumerate(message["output"]["message"]["content"])) if "output" in message else {}
    if event := message.get("contentBlockStart") or message.get("contentBlockDelta"):
        blocks = {event["contentBlockIndex"]: event.get("start") or event.get("delta") or {}}
    for place, block in blocks.items():
        yield from _think(block.get("reasoningContent"))
        yield from _say(reading, block.get("text"))
        if "toolUse" in block:
            yield from _call(reading, place, block["toolUse"].get("name"), block["toolUse"].get("input"))
    if "contentBlockStop" in message:
        yield from _close(reading, message["contentBlockStop"]["contentBlockIndex"])
    yield from _finish(reading, message.get("messageStop", message).get("stopReason"))
    _note_usage(reading, message.get("metadata", message).get("usage"), "inputTokens", "outputTokens")
    if "metadata" in message:
        yield "end"


def _gemini(reading: Reading, message: Json) -> Iterator[Event]:
    usage = message.get("usageMetadata")
    _note_usage(reading, usage, "promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount")
    for candidate in message.get("candidates") or ():
        for part in (candidate.get("content") or {}).get("parts") or ():
            yield from _think(part.get("text")) if part.get("thought") else _say(reading, part.get("text"))
            if "functionCall" in part:
                call = part["functionCall"]
                yield from _call(reading, len(reading.calls), call.get("name"), call.get("args"))
        yield from _finish(reading, candidate.get("finishReason"))


def _ollama(reading: Reading, message: Json) -> Iterator[Event]:
    _note_usage(reading, message, "prompt_eval_count", "eval_count")
    said = message.get("message") or {}
    yield from _think(said.get("thinking"))
    yield from _say(reading, said.get("content"))
    for call in said.get("tool_calls") or ():
        function = call["function"]
        yield from _call(reading, len(reading.calls), function.get("name"), function.get("arguments"))
    yield from _finish(reading, message.get("done_reason"))


_INTERPRETERS: dict[str, Callable[[Reading, Json], Iterator[Event]]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "gemini": _gemini,
    "ollama": _ollama,
}

"""Reads a model's reply as its bytes arrive, and says which signs of a cut it shows.

A cut leaves up to three: broken argument *text*, a *label* that is not a normal finish, and a *count* of output
tokens at the request's limit. Whatever cannot be read counts as a sign, so that it is never taken for whole.

This file needs only the standard library, and works when copied out alone.
"""

import json
import re
import struct
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from zlib import crc32

Json = dict[str, Any]
Event = Literal["text", "reasoning", "call", "close", "finish", "error", "end", "unreadable"]

SSE, LINES, AWS_EVENTS = "text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream"
JSON_ARRAY = "array"  # Gemini's stream without alt=sse, which has no content type of its own

# Each wire's words for a model that stopped by itself. Any other word is a sign, known to us or not.
NORMAL_LABELS = {
    "chat": (
        "tool_calls",
        "function_call",
        "stop",
        "eos",
        "eos_token",
        "stop_sequence",
        "end_turn",
        "tool_use",
    ),
    "responses": ("completed",),
    "anthropic": ("tool_use", "end_turn", "stop_sequence", "pause_turn", "compaction"),
    "bedrock": ("tool_use", "end_turn", "stop_sequence"),
    "gemini": ("STOP",),
    "ollama": ("stop", "load", "unload"),
}
# Calls that the provider runs itself. Any other kind is the client's to run, known to us or not.
_HOSTED = (
    *("server_tool_use", "mcp_tool_use", "mcp_call", "web_search_call", "file_search_call"),
    *("code_interpreter_call", "image_generation_call"),
)


@dataclass
class Call:
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    freeform: bool = False  # plain text by design, so a cut cannot break it
    open: bool = False  # the server says that more is to come
    id: str | None = None
    looks_left: int = 16  # at whether it is over, each of which parses all of it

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
    hosted: set[object] = field(default_factory=set)  # the places of calls that the provider runs
    choices: dict[object, bool] = field(default_factory=dict)  # whether each alternative reply has finished
    texts: list[tuple[object, str]] = field(default_factory=list)  # each with its choice
    labels: list[str] = field(default_factory=list)  # every reason given for stopping, in order
    native_label: str = ""  # the model's own word, where a gateway such as OpenRouter passes it on
    count: int | None = None
    reasoning_count: int = 0  # a part of the count
    prompt_count: int | None = None
    error: str = ""
    error_code: str = ""
    events: list[Event] = field(default_factory=list)  # in order, with runs of one kind folded

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.texts)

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
    messages: list[Json]
    texts: list[tuple[object, str]]


class Reader:
    """Give it a body in pieces of any size, close it, and look at `reading`."""

    def __init__(self, wire: str, content_type: str) -> None:
        self.reading = Reading(wire)
        self._interpret = _INTERPRETERS[wire]
        kind = content_type.partition(";")[0].strip().lower()
        framing = (_ElementEnd(), _element_messages) if kind == JSON_ARRAY else _FRAMINGS.get(kind, _BODY)
        self._find_end, self._decode = framing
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
        messages, spoken = [], len(self.reading.texts)
        try:
            for message in (messages := self._decode(raw)):
                if message is _DONE:
                    events.append("end")
                elif message.get("error"):
                    if message.get("choices") or message.get("output"):  # a call may come with the error
                        events += [one for one in self._interpret(self.reading, message) if one == "call"]
                    events += _fail(self.reading, message["error"])
                else:
                    events += self._interpret(self.reading, message)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error):
            events.append("unreadable")
        so_far = self.reading.events
        for event in events:
            if not so_far or so_far[-1] != event:
                so_far.append(event)
        return Frame(raw, tuple(events), messages, self.reading.texts[spoken:])


def read(wire: str, content_type: str, body: bytes) -> Reading:
    reader = Reader(wire, content_type)
    reader.feed(body)
    reader.close()
    return reader.reading


# Framings: where the first frame ends (0 if it does not yet), and the messages in a frame.

_DONE: Json = {"[DONE]": True}
_BLANK_LINE = re.compile(rb"\r?\n\r?\n|\r\r")
_OBJECT_START = re.compile(rb"(?:event: [\w.]+\n)?data: (?=\{)")  # nearly every event is this and one line
_parse = json.JSONDecoder().raw_decode


def _event_end(unread: bytearray, searched: int) -> int:
    start = max(searched - 3, 0) if searched else 0
    # Without carriage returns, `find` does this many times faster than the pattern.
    while (newline := unread.find(b"\n", start)) >= 0 and unread.find(b"\r", start, newline + 2) < 0:
        start = newline + 1
        if unread.startswith(b"\n", start):
            return start + 1
    match = _BLANK_LINE.search(unread, start)
    return match.end() if match else 0


def _event_messages(raw: bytes) -> list[Json]:
    if (usual := _OBJECT_START.match(raw)) and raw.find(b"\n", usual.end()) == len(raw) - 2:
        text = raw[usual.end() : -2].decode()
        message, end = _parse(text)
        if end == len(text) and raw.endswith(b"\n"):
            return [message]
    lines = raw.removeprefix(BOM_UTF8).splitlines()
    lines = [line for line in lines if not line.startswith((b":", b"event:", b"id:", b"retry:"))]
    data = b"\n".join(line.removeprefix(b"data:") for line in lines).strip()  # Gemini's errors have no prefix
    if not data and raw.strip() and not raw.endswith((b"\n", b"\r")):
        raise ValueError("the body ends inside an event")
    return [_DONE] if data == b"[DONE]" else _json_messages(data)


def _json_messages(raw: bytes) -> list[Json]:
    value = json.loads(raw) if raw.strip() else []
    return value if isinstance(value, list) else [value]  # without alt=sse, Gemini streams an array


class _ElementEnd:
    """Finds the end of each object in a JSON array, and looks at each byte once."""

    _MARK = re.compile(rb'[{}"]')
    _REST_OF_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)

    def __init__(self) -> None:
        self._place, self._depth, self._in_string = 0, 0, False

    def __call__(self, unread: bytearray, searched: int) -> int:
        while True:
            if self._in_string and (rest := self._REST_OF_STRING.match(unread, self._place)):
                self._place = rest.end()
                if not unread.startswith(b'"', self._place):
                    return 0
            if not (mark := self._MARK.search(unread, self._place)):
                self._place = len(unread)
                return 0
            self._place = mark.end()
            self._in_string ^= mark[0] == b'"'
            self._depth += (mark[0] == b"{") - (mark[0] == b"}")
            if mark[0] == b"}" and not self._depth:
                self._place = 0
                return mark.end()


def _element_messages(raw: bytes) -> list[Json]:
    return _json_messages(raw.lstrip(b"[,] \t\r\n"))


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
    SSE: (_event_end, _event_messages),
    LINES: (lambda unread, searched: unread.find(b"\n", searched) + 1, _json_messages),
    AWS_EVENTS: (_aws_end, _aws_messages),
}


# What a message can do to the reading. Each yields its event only if there was something to note.


def _say(reading: Reading, text: Any, choice: object = 0) -> Iterator[Event]:
    if text:
        reading.texts.append((choice, text if isinstance(text, str) else json.dumps(text)))
        yield "text"


def _think(thought: Any) -> Iterator[Event]:
    if thought:
        yield "reasoning"


def _call(reading: Reading, place: object, name: Any = "", arguments: Any = "") -> Iterator[Event]:
    call = reading.calls.get(place) or reading.calls.setdefault(place, Call())
    call.name = call.name or str(name or "")
    if arguments not in (None, ""):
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
    if isinstance(error, dict):
        reading.error_code = str(error.get("code") or error.get("type") or "")
    yield "error"


def _note_usage(reading: Reading, usage: Json | None, prompt: str, *output: str) -> None:
    if not usage:
        return
    if counts := [usage[key] for key in output if type(usage.get(key)) is int]:
        reading.count = sum(counts)
    if type(usage.get(prompt)) is int:
        reading.prompt_count = usage[prompt]
    details = usage.get(f"{output[0]}_details") or usage
    if type(reasoning := details.get("reasoning_tokens", details.get("thoughtsTokenCount"))) is int:
        reading.reasoning_count = reasoning


# Interpreters: one per wire, for a streamed message or a whole body.


def _chat(reading: Reading, message: Json) -> Iterator[Event]:
    if usage := message.get("usage"):
        _note_usage(reading, usage, "prompt_tokens", "completion_tokens")
    for choice in message.get("choices") or ():
        said, number = choice.get("delta") or choice.get("message") or {}, choice.get("index") or 0
        if said.get("reasoning_content") or said.get("reasoning") or said.get("reasoning_details"):
            yield "reasoning"
        if text := said.get("content") or said.get("refusal"):
            yield from _say(reading, text, number)
        older = [{"function": said["function_call"]}] if said.get("function_call") else ()
        for position, call in enumerate(said.get("tool_calls") or older):
            # Ids do not tell calls apart: some servers give each fragment a new one.
            place = (number, call.get("index", position) if "delta" in choice else position)
            part = call.get("function") or call.get("custom") or {}
            name, text = part.get("name"), part.get("arguments", part.get("input"))
            if (
                name
                and place in reading.calls
                and _starts_another(reading.calls[place], text, call.get("id"))
            ):
                reading.calls[place, len(reading.calls)] = reading.calls.pop(place)
            yield from _call(reading, place, name, text)
            if name:
                reading.calls[place].id = call.get("id")
            if call.get("custom"):
                reading.calls[place].freeform = True
        if native := choice.get("native_finish_reason"):
            reading.native_label = str(native)
        reading.choices.setdefault(number, False)
        if label := choice.get("finish_reason"):
            reading.choices[number] = True
            yield from _finish(reading, label)


def _starts_another(call: Call, text: Any, call_id: Any) -> bool:
    """Some servers give every call the same index, or none. Others repeat the name with every fragment."""
    opens = str(text).startswith("{") if text else call_id not in (None, call.id)
    if not (opens and call.fragments and call.fragments[-1].rstrip().endswith("}")) or call.freeform:
        return False
    call.looks_left -= 1
    return call.looks_left >= 0 and call.whole


def _responses(reading: Reading, message: Json) -> Iterator[Event]:
    kind = message.get("type", "").removeprefix("response.")
    if kind == "error":
        yield from _fail(reading, message)
    elif kind in ("output_text.delta", "refusal.delta"):
        yield from _say(reading, message["delta"])
    elif kind.startswith("reasoning"):
        yield "reasoning"
    elif kind in ("function_call_arguments.delta", "custom_tool_call_input.delta"):
        yield from _call(reading, message.get("output_index", message.get("item_id")), "", message["delta"])
    elif kind in ("function_call_arguments.done", "custom_tool_call_input.done"):
        place = message.get("output_index", message.get("item_id"))
        _note_text(reading, place, message.get("arguments", message.get("input")))
        yield "call"
    elif kind in ("output_item.added", "output_item.done"):
        item, known = message["item"], len(reading.calls)
        place = message.get("output_index", item.get("id") or item.get("call_id"))
        if _note_item(reading, place, item):
            if len(reading.calls) > known:
                yield "call"
            if kind == "output_item.added":
                reading.calls[place].open = True
            else:
                yield "close"
    elif kind in ("", "completed", "incomplete", "failed"):
        yield from _response(reading, message["response"] if kind else message)


def _response(reading: Reading, response: Json) -> Iterator[Event]:
    """The final object repeats what was streamed. Clients act on either, so a call that differs counts twice."""
    _note_usage(reading, response.get("usage"), "input_tokens", "output_tokens")
    streamed = {(call.name, call.arguments): call for call in reading.calls.values()}
    spoken = bool(reading.texts)
    for position, item in enumerate(response.get("output") or ()):
        if item.get("type") == "message" and not spoken:
            yield from _say(reading, "".join(part.get("text") or "" for part in item["content"]))
        if _is_call(item) and (repeated := streamed.get((item.get("name") or "", _text_of(item)))):
            repeated.open = _is_open(item)
        elif _note_item(reading, ("final", position), item):
            yield "call"
    if response.get("error"):
        yield from _fail(reading, response["error"])
    else:
        reason = (response.get("incomplete_details") or {}).get("reason")
        unfinished = any(item.get("status") == "incomplete" for item in response.get("output") or ())
        yield from _finish(reading, reason, response.get("status"), "incomplete" * unfinished)


def _is_call(item: Json) -> bool:
    kind = item.get("type") or ""
    return kind.endswith(("_call", "_approval_request")) and kind not in _HOSTED


def _is_open(item: Json) -> bool:
    """On a shell or patch call, "in_progress" can mean that the client has yet to run it."""
    written = item["type"] in ("function_call", "custom_tool_call")
    return item.get("status") == "incomplete" or (written and item.get("status") == "in_progress")


def _text_of(item: Json) -> str:
    """Empty for a shell, patch or computer call, whose action travels as an object."""
    text = item.get("arguments", item.get("input")) or ""
    return text if isinstance(text, str) else json.dumps(text)


def _note_item(reading: Reading, place: object, item: Json) -> bool:
    if item.get("type") in _HOSTED:
        reading.hosted.add(place)
    if not _is_call(item):
        return False
    call = reading.calls.setdefault(place, Call())
    call.name, call.freeform = str(item.get("name") or ""), item["type"] != "function_call"
    call.open = _is_open(item)
    _note_text(reading, place, _text_of(item))
    return True


def _note_text(reading: Reading, place: object, text: str | None) -> None:
    """A call's closing events repeat its text."""
    call = reading.calls.setdefault(place, Call())
    if text and text.startswith(call.arguments):
        call.fragments = [text]
    elif text:  # it contradicts its own fragments
        reading.calls[place, text] = Call(call.name, [text], call.freeform)


def _anthropic(reading: Reading, message: Json) -> Iterator[Event]:
    kind, delta = message.get("type"), message.get("delta") or {}
    _note_usage(reading, message.get("usage"), "input_tokens", "output_tokens")
    if kind == "message_start":  # it can hold a whole call, and the reason for stopping
        message = message["message"]
    blocks = {message.get("index"): message["content_block"]} if kind == "content_block_start" else {}
    for place, block in (blocks or dict(enumerate(message.get("content") or ()))).items():
        yield from _think(block.get("thinking"))
        yield from _say(reading, block.get("text"))
        if block.get("type") in _HOSTED:
            reading.hosted.add(place)
        elif block.get("type", "").endswith("tool_use"):
            yield from _call(reading, place, block.get("name"), block.get("input") or "")
    yield from _think(delta.get("thinking"))
    yield from _say(reading, delta.get("text"))
    if "partial_json" in delta and message["index"] not in reading.hosted:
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
        number = candidate.get("index") or 0
        for part in (candidate.get("content") or {}).get("parts") or ():
            text = part.get("text")
            yield from _think(text) if part.get("thought") else _say(reading, text, number)
            if (call := part.get("functionCall")) is not None:
                # Vertex can stream a call in parts, each but the last of which says that it will continue.
                last = reading.calls.get(len(reading.calls) - 1)
                place = len(reading.calls) - bool(last and last.open and not call.get("name"))
                yield from _call(reading, place, call.get("name"), call.get("args"))
                reading.calls[place].open = bool(call.get("willContinue"))
        reading.choices[number] = bool(reading.choices.get(number) or candidate.get("finishReason"))
        yield from _finish(reading, candidate.get("finishReason"))
    if (message.get("promptFeedback") or {}).get("blockReason"):
        yield from _finish(reading, "PROMPT_BLOCKED")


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

"""Keeps a LangChain agent from running a tool call that was cut off. Import this file or copy it.

    create_agent(model, tools, middleware=[CutoffGuard()])    # or create_deep_agent
    CutoffGuard().invoke(model_with_tools, messages)          # in a node of a plain LangGraph graph

A cut reply is thrown away whole, and the model is told why and asked again. After `retries` more cut
replies the guard raises CutoffError. Tokens reach the caller as they arrive, those of a cut reply too.
"""

import json
import re
import traceback
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tracers.context import register_configure_hook

try:
    from langchain.agents.middleware import AgentMiddleware
except ModuleNotFoundError:  # a plain LangGraph graph needs only langchain-core
    AgentMiddleware = object

# For each reason: what happened, advice for the model, and advice for the caller.
_EXPLANATIONS = {
    "limit": (
        "it reached the token limit",
        "Send less in one reply, for example by splitting the work over several smaller calls.",
        "Raise the model's output token limit, or ask for the work in smaller parts.",
    ),
    "broken": (
        "it broke off before a normal finish",
        "Send it again.",
        "Check the provider and any proxy, then try again. If this model never sends a finish reason, "
        "use CutoffGuard(require_finish_reason=False).",
    ),
    "arguments": (
        "a tool call's arguments were not complete, valid JSON",
        "Send the call again as valid JSON. If it was long, split the work over several smaller calls.",
        "Some gateways hide the token limit, so raise the model's output token limit, "
        "or ask for the work in smaller parts.",
    ),
    "filter": ("a content filter stopped it", "", "Change the request; it was not sent again."),
}

_FINISH_KEYS = (
    "finish_reason",
    "normalized_finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "status",
)
# Searched for, not compared: LangChain joins a reason that is sent twice into "lengthlength".
_ABNORMAL_FINISHES = {
    "filter": re.compile("filter|safety|guardrail|prohibited|blocklist|recitation|spii|refusal"),
    "limit": re.compile("length|max_tokens|max_output_tokens|context"),
    "broken": re.compile("error|fail|incomplete|malformed|abort|cancel|unexpected_tool_call"),
}
_NOT_FINISHES = ("in_progress", "queued", "finish_reason_unspecified")


class CutoffError(RuntimeError):
    """The model gave no whole reply. `reason` is "limit", "broken", "arguments" or "filter"."""

    def __init__(self, reason: str, attempts: int, error_name: str = "") -> None:
        super().__init__(reason, attempts, error_name)
        self.reason, self.attempts, self.error_name = reason, attempts, error_name

    def __str__(self) -> str:
        what, _, advice = _EXPLANATIONS[self.reason]
        detail = f" ({self.error_name})" if self.error_name else ""
        return (
            f"The model's reply was cut off on attempt {self.attempts}: {what}{detail}. "
            f"None of its tool calls was run. {advice}"
        )


class CutoffGuard(AgentMiddleware):  # type: ignore[misc]
    """It keeps no state, so one guard can serve many agents and runs at once.

    Args:
        retries: How many more times to ask after a cut reply.
        require_finish_reason: Set False only for a server that never ends a stream with a finish reason.
    """

    def __init__(self, retries: int = 2, *, require_finish_reason: bool = True) -> None:
        if type(retries) is not int or retries < 0:
            raise ValueError(f"retries must be a whole number of 0 or more, not {retries!r}")
        super().__init__()
        self.retries, self.require_finish_reason = retries, require_finish_reason

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return self._ask(lambda notices: handler(_with_notices(request, notices)))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await self._aask(lambda notices: handler(_with_notices(request, notices)))

    def invoke(self, model: Any, messages: Sequence[Any], config: Any = None) -> Any:
        """In place of `model.invoke(messages, config)`."""
        _require_list(messages)
        return self._ask(lambda notices: model.invoke([*messages, *notices], config))

    async def ainvoke(self, model: Any, messages: Sequence[Any], config: Any = None) -> Any:
        """In place of `model.ainvoke(messages, config)`."""
        _require_list(messages)
        return await self._aask(lambda notices: model.ainvoke([*messages, *notices], config))

    def _ask(self, send: Callable[[list[Any]], Any]) -> Any:
        notices: list[Any] = []
        while True:
            with _Attempt(self.require_finish_reason).watching() as attempt:
                attempt.response = send(notices)
            if not attempt.cut:
                return attempt.response
            notices.append(self._notice_or_raise(attempt, len(notices) + 1))

    async def _aask(self, send: Callable[[list[Any]], Awaitable[Any]]) -> Any:
        notices: list[Any] = []
        while True:
            with _Attempt(self.require_finish_reason).watching() as attempt:
                attempt.response = await send(notices)
            if not attempt.cut:
                return attempt.response
            notices.append(self._notice_or_raise(attempt, len(notices) + 1))

    def _notice_or_raise(self, attempt: "_Attempt", attempts: int) -> Any:
        # Raised outside any except block, because a chained error may quote the arguments.
        if attempts > self.retries or attempt.cut == "filter":
            raise CutoffError(attempt.cut, attempts, attempt.error_name)
        what, advice, _ = _EXPLANATIONS[attempt.cut]
        return HumanMessage(f"Your last reply was cut off: {what}. None of its tool calls was run. {advice}")


@dataclass
class _Call:
    id: str | None = None
    fragments: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        try:
            # A tool with no parameters may get no text. Raw newlines pass, as they do in LangChain.
            json.loads("".join(self.fragments).strip() or "{}", strict=False)
        except (ValueError, RecursionError):
            return False
        return True


@dataclass
class _Reply:
    """One model run as it arrived, before LangChain repaired its arguments."""

    streamed: bool = False
    has_text: bool = False
    has_call: bool = False
    message: Any = None
    error: BaseException | None = None
    calls: dict[Any, list[_Call]] = field(default_factory=dict)  # by index, which calls may share

    def add_fragment(self, fragment: dict[str, Any]) -> None:
        """Joins fragments by LangChain's rule, so that the text judged is the text that would run."""
        self.has_call = True
        index, call_id = fragment.get("index"), fragment.get("id")
        calls = self.calls.setdefault(index, [])
        for call in () if index is None else calls:
            if not call_id or not call.id or call_id == call.id:
                break
        else:
            calls.append(call := _Call())
        call.id = call.id or call_id
        call.fragments.append(fragment.get("args") or "")

    def broke_off(self, error: Exception) -> bool:
        """Whether the error ended a reply that may have held a call, and says nothing else."""
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if not getattr(error, "is_retryable", True) or status in range(400, 500) or _from_callback(error):
            return False
        if self.streamed:
            return self.has_call or not self.has_text
        return "complete message body" in str(error)  # httpx's words; Google's SDK does not retry this


class _Attempt(BaseCallbackHandler):  # type: ignore[misc]
    """Listens to the model runs within one request. Other middleware may make runs of its own."""

    run_inline = True  # or an async run would hand each token to a thread

    def __init__(self, require_finish_reason: bool) -> None:
        self.require_finish_reason = require_finish_reason
        self.replies: dict[UUID, _Reply] = {}
        self.response: Any = None
        self.cut = ""
        self.error_name = ""

    @contextmanager
    def watching(self) -> Iterator["_Attempt"]:
        """Sets `cut` on the way out, and swallows an error only if it is the cut's own."""
        token = _current_attempt.set(self)
        try:
            yield self
        except Exception as error:
            self.cut, self.error_name = self._judge_error(error), type(error).__name__
            if not self.cut:
                raise
        else:
            messages = getattr(self.response, "result", [self.response])
            message = next((message for message in messages if isinstance(message, AIMessage)), None)
            if message is None and not hasattr(self.response, "result"):
                raise TypeError("CutoffGuard needs a chat model that returns an AIMessage; use bind_tools()")
            self.cut = self._judge(message) if message else ""
        finally:
            _current_attempt.reset(token)

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **_: Any) -> None:
        self.replies[run_id] = _Reply()

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if (reply := self.replies.get(run_id)) and chunk:
            reply.streamed = True
            fragments = getattr(chunk.message, "tool_call_chunks", ())
            for fragment in fragments:
                reply.add_fragment(fragment)
            if not (fragments or reply.has_text):
                reply.has_text = bool(chunk.text)

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        # This path (stream_events, version 3) parses strictly, so the arguments need no second look.
        if reply := self.replies.get(run_id):
            reply.streamed = True
            if event["event"] == "content-block-start":
                reply.has_call |= "tool_call" in event["content"]["type"]
            elif event["event"] == "content-block-delta":
                reply.has_text |= event["delta"]["type"] == "text-delta"

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        if reply := self.replies.get(run_id):
            reply.message = response.generations[0][0].message

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if reply := self.replies.get(run_id):
            reply.error = error

    def _judge_error(self, error: Exception) -> str:
        if isinstance(message := getattr(error, "ai_message", None), AIMessage):
            return self._judge(message)  # structured output that did not validate
        broke_off = any(reply.error is error and reply.broke_off(error) for reply in self.replies.values())
        return "broken" if broke_off else ""

    def _judge(self, message: Any) -> str:
        finish = _finish_reasons(message.response_metadata)
        has_call = message.tool_calls or message.invalid_tool_calls
        if not has_call and "malformed" not in finish and _has_words(message):
            return ""  # an answer in words is not a cut call, even when it is cut
        for reason, pattern in _ABNORMAL_FINISHES.items():
            if pattern.search(finish):
                return reason
        reply = self._reply_behind(message)
        if reply.streamed and not finish and self.require_finish_reason:
            return "broken"
        whole = all(call.is_whole() for calls in reply.calls.values() for call in calls)
        return "" if whole and not message.invalid_tool_calls else "arguments"

    def _reply_behind(self, message: Any) -> _Reply:
        """The last reply stands in when other middleware has rebuilt the message."""
        replies = [_Reply(), *self.replies.values()]
        same = (reply for reply in replies if reply.message is not None and reply.message.id == message.id)
        return next(same, replies[-1])


def _with_notices(request: Any, notices: list[Any]) -> Any:
    return request.override(messages=[*request.messages, *notices]) if notices else request


def _finish_reasons(metadata: dict[str, Any]) -> str:
    reasons = [metadata.get(key) for key in _FINISH_KEYS]
    reasons.append((metadata.get("incomplete_details") or {}).get("reason"))
    words = [reason.lower() for reason in reasons if isinstance(reason, str)]
    return " ".join(word for word in words if word and word not in _NOT_FINISHES)


def _has_words(message: Any) -> bool:
    return bool(message.text.strip() or message.additional_kwargs.get("refusal"))


def _from_callback(error: Exception) -> bool:
    """A callback that raises, such as a budget or a stop button, means to end the run."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(
        frame.f_globals.get("__name__") == CallbackManager.__module__
        and "handle_event" in frame.f_code.co_name
        for frame, _ in frames
    )


def _require_list(messages: object) -> None:
    if not isinstance(messages, list):
        raise TypeError(f"CutoffGuard takes a list of messages, not {type(messages).__name__}")


# LangChain adds the handler in this variable to every run that starts while it is set. That reaches
# a model inside any wrapper, and leaves the caller's own callbacks as they are.
_current_attempt: ContextVar[_Attempt | None] = ContextVar("cutoff_guard_attempt", default=None)
register_configure_hook(_current_attempt, inheritable=False)

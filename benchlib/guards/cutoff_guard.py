"""Keeps a LangChain agent from running a tool call that was cut off. Import this file or copy it.

    create_agent(model, tools, middleware=[CutoffGuard()])    # or create_deep_agent
    CutoffGuard().invoke(model_with_tools, messages)          # or any other runnable, with its input

A reply is whole if its arguments parse, its finish reason is a normal one, and its count of output tokens
is under the request's limit. Set a limit on the model, or the count shows nothing.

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
from langchain_core.messages.tool import tool_call
from langchain_core.runnables import RunnableSerializable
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
        "use CutoffGuard(require_finish_reason=False). If it has a word of its own for a normal finish, "
        "list that in normal_finishes.",
    ),
    "arguments": (
        "a tool call's arguments were not complete, valid JSON",
        "Send the call again as valid JSON. If it was long, split the work over several smaller calls.",
        "Some gateways hide the token limit, so raise the model's output token limit, "
        "or ask for the work in smaller parts.",
    ),
    "filter": ("a content filter stopped it", "", "Change the request; it was not sent again."),
}

_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status", "native_finish_reason")
_NOT_FINISHES = re.compile("in_progress|queued|finish_reason_unspecified")
_NORMAL_FINISHES = (
    *("stop", "tool_calls", "function_call", "completed"),  # OpenAI and its like, Gemini, Ollama
    *("end_turn", "tool_use", "stop_sequence", "pause_turn", "compaction"),  # Anthropic, Bedrock
    *("complete", "tool_call", "eos", "eos_token"),  # Cohere, Together, Hugging Face
)
# Any finish that is neither normal nor here is "broken" too.
_ABNORMAL_FINISHES = {
    "filter": re.compile("filter|safety|guardrail|prohibited|blocklist|recitation|spii|refusal|toxic|armor"),
    "limit": re.compile("length|max_?tokens|max_output_tokens|context|_limit"),
    "broken": re.compile("error|fail|incomplete|malformed|abort|cancel"),
}
_SDK_ERRORS = {"LengthFinishReasonError": "limit", "ContentFilterFinishReasonError": "filter"}
_LIMIT_KEYS = ("max_completion_tokens", "max_output_tokens", "max_tokens", "maxTokens", "num_predict")
_LIMIT_HOLDERS = ("extra_body", "options", "generation_config", "inferenceConfig", "model_kwargs", "kwargs")
_CHAIN_PARTS = ("bound", "first", "middle", "last", "steps__", "runnable", "fallbacks", "default")
_JSON_ANSWER = re.compile(r"\A\s*(```(json)?\s*)?[{\[]")
_CALL_AS_TEXT = re.compile(r'\{\s*"name":\s*"[\w.-]+",\s*"(arguments|parameters)"')
_JSON_STRING = re.compile(r'"[^"\\]*(\\.[^"\\]*)*"?', re.DOTALL)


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
        normal_finishes: A server's own words for a normal finish, beside the usual ones.
    """

    def __init__(
        self, retries: int = 2, *, require_finish_reason: bool = True, normal_finishes: Sequence[str] = ()
    ) -> None:
        if type(retries) is not int or retries < 0:
            raise ValueError(f"retries must be a whole number of 0 or more, not {retries!r}")
        if isinstance(normal_finishes, str) or not all(
            word and type(word) is str for word in normal_finishes
        ):
            raise TypeError(f"normal_finishes must be a list of words, not {normal_finishes!r}")
        super().__init__()
        self.retries, self.require_finish_reason = retries, require_finish_reason
        # LangChain joins a reason that is sent twice into "stopstop".
        words = "|".join(re.escape(word.lower()) for word in {*_NORMAL_FINISHES, *normal_finishes})
        self.normal_finish = re.compile(f"({words})+")

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return self._ask(lambda notices: handler(_prepared(request, notices)), bool(request.tools))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await self._aask(lambda notices: handler(_prepared(request, notices)), bool(request.tools))

    def invoke(self, model: Any, messages: Any, config: Any = None) -> Any:
        """In place of `model.invoke(messages, config)`, for a chat model or any runnable that holds one."""
        return self._ask(lambda notices: _with_usage(model).invoke(_with_notices(messages, notices), config))

    async def ainvoke(self, model: Any, messages: Any, config: Any = None) -> Any:
        """In place of `model.ainvoke(messages, config)`."""
        return await self._aask(
            lambda notices: _with_usage(model).ainvoke(_with_notices(messages, notices), config)
        )

    def _ask(self, send: Callable[[list[Any]], Any], has_tools: bool = False) -> Any:
        notices: list[Any] = []
        while True:
            with _Attempt(self, len(notices) + 1, has_tools).watching() as attempt:
                attempt.response = send(notices)
            if not attempt.cut:
                return attempt.response
            notices.append(self._notice_or_raise(attempt, attempt.cut))

    async def _aask(self, send: Callable[[list[Any]], Awaitable[Any]], has_tools: bool = False) -> Any:
        notices: list[Any] = []
        while True:
            with _Attempt(self, len(notices) + 1, has_tools).watching() as attempt:
                attempt.response = await send(notices)
            if not attempt.cut:
                return attempt.response
            notices.append(self._notice_or_raise(attempt, attempt.cut))

    def _notice_or_raise(self, attempt: "_Attempt", cut: CutoffError) -> Any:
        # A new error, outside any except block, because a chained one may quote the arguments.
        if attempt.number > self.retries or cut.reason == "filter" or attempt.ran_tool:
            raise CutoffError(*cut.args)
        what, advice, _ = _EXPLANATIONS[cut.reason]
        return HumanMessage(f"Your last reply was cut off: {what}. None of its tool calls was run. {advice}")


@dataclass
class _Call:
    id: str | None
    name: str | None
    fragments: list[str] = field(default_factory=list)

    def arguments(self) -> Any:
        """None if they are not whole. A tool with no parameters may get no text, and raw newlines pass."""
        try:
            value = json.loads("".join(self.fragments).strip() or "{}", strict=False) or {}
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


@dataclass
class _Reply:
    """One model run as it arrived, before LangChain repaired its arguments."""

    limit: int = 0
    has_tools: bool = False
    has_schema: bool = False
    streamed: bool = False
    has_text: bool = False
    scattered: bool = False  # LangChain takes one call's fragments for several calls
    usages: list[Any] = field(default_factory=list)
    event_call_ids: list[str | None] = field(default_factory=list)
    message: Any = None
    error: BaseException | None = None
    calls: dict[Any, list[_Call]] = field(default_factory=dict)  # by index, which calls may share

    def add_fragment(self, fragment: dict[str, Any]) -> None:
        """Joins fragments by LangChain's rule, so that the text judged is the text that would run."""
        index, call_id, name = fragment.get("index"), fragment.get("id"), fragment.get("name")
        calls = self.calls.setdefault(index, [])
        for call in () if index is None else calls:
            if not call_id or not call.id or call_id == call.id:
                break
        else:
            if name or index is None or not calls:
                calls.append(_Call(call_id, name))
            else:
                self.scattered = True
            call = calls[-1]
        call.id, call.name = call.id or call_id, call.name or name
        call.fragments.append(fragment.get("args") or "")

    def all_calls(self) -> list[_Call]:
        return [call for calls in self.calls.values() for call in calls]

    def gather_calls(self, message: Any) -> None:
        """Where each fragment has a new id, LangChain would run the call with no arguments."""
        # ChatCohere also repeats each call's last fragment, and ends by stating its finished calls again.
        stated = (
            message.response_metadata.get("tool_calls") if "token_count" in message.response_metadata else ()
        )
        restated = {call["id"]: call["function"] for call in stated or ()}
        ids = [call.id for call in self.all_calls()] or self.event_call_ids
        if restated and len(restated) == sum(call_id not in restated for call_id in ids):
            self.scattered = True
            self.calls = {
                key: [_Call(key, call["name"], [call["arguments"]])] for key, call in restated.items()
            }
        if self.scattered:
            calls = [
                tool_call(name=call.name, args=call.arguments(), id=call.id) for call in self.all_calls()
            ]
            message.tool_calls, message.invalid_tool_calls = calls, []
            if isinstance(message.content, list):
                message.content = [block for block in message.content if not _is_call(block)]

    def judge(self, message: Any, guard: CutoffGuard) -> tuple[str, str] | None:
        """Why the message is cut, with a detail."""
        finishes = _finish_reasons(message.response_metadata)
        has_call = message.tool_calls or message.invalid_tool_calls
        if not (has_call or self.has_tools or self.has_schema) and message.text.strip():
            return None  # these words cannot be part of a call
        for reason, pattern in _ABNORMAL_FINISHES.items():
            if any(pattern.search(word) and not guard.normal_finish.fullmatch(word) for word in finishes):
                return reason, ""
        if finishes and not guard.normal_finish.fullmatch(finishes[0]):
            return "broken", f"finish reason {finishes[0][:40]!r}"
        if 0 < self.limit <= self.count(message):
            return "limit", f"all {self.limit} tokens were used"
        if self.streamed and not finishes and guard.require_finish_reason:
            return "broken", ""
        if message.invalid_tool_calls or any(call.arguments() is None for call in self.all_calls()):
            return "arguments", ""
        # LangChain's JSON parser would close a cut answer, and some servers send a cut call as text.
        openings = [_JSON_ANSWER] * self.has_schema + [_CALL_AS_TEXT] * self.has_tools
        in_text = not has_call and any(_ends_inside(opening, message.text) for opening in openings)
        return ("arguments", "") if in_text else None

    def count(self, message: Any) -> int:
        usage = message.usage_metadata or message.response_metadata.get("token_count") or {}
        if len(self.usages) == 2 and self.usages[0]["input_tokens"] == self.usages[1]["input_tokens"] > 0:
            usage = self.usages[1]  # each is a running total, and LangChain has added them up
        count: int = usage.get("output_tokens") or 0
        reasoning: int = (usage.get("output_token_details") or {}).get("reasoning") or 0
        return count - reasoning if count > self.limit + 8 else count  # some limits leave out reasoning

    def broke_off(self, error: Exception) -> bool:
        """Whether the error ended a reply that may have held a call, and says nothing else."""
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if not getattr(error, "is_retryable", True) or status in range(400, 500) or _from_callback(error):
            return False
        if self.streamed:
            return any((self.calls, self.event_call_ids, self.has_tools, self.has_schema, not self.has_text))
        return "complete message body" in str(error)  # httpx's words; Google's SDK does not retry this


class _Attempt(BaseCallbackHandler):  # type: ignore[misc]
    """Listens to the model runs within one request. Other middleware may make runs of its own."""

    run_inline = True  # or an async run would hand each token to a thread
    raise_error = True  # a reply that could not be judged must not pass

    def __init__(self, guard: CutoffGuard, number: int, has_tools: bool) -> None:
        self.guard, self.number, self.has_tools = guard, number, has_tools
        self.replies: dict[UUID, _Reply] = {}
        self.alarm = _Alarm()
        self.ran_tool = False  # asking again would run it twice
        self.response: Any = None
        self.cut: CutoffError | None = None

    @contextmanager
    def watching(self) -> Iterator["_Attempt"]:
        """Sets `cut` on the way out, and swallows an error only if it is the cut's own."""
        tokens = _current_attempt.set(self), _current_alarm.set(self.alarm)
        try:
            yield self
        except Exception as error:
            self.cut = self._judge_error(error)
            if not self.cut:
                raise
        else:
            self.cut = self._judge_response()
        finally:
            for token in tokens:
                token.var.reset(token)

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **run: Any) -> None:
        request = {**(run.get("options") or {}), **(run.get("invocation_params") or {})}
        # ChatOllama shows its limit only in its repr.
        shown = re.search(r"\bnum_predict=(\d+)", (serialized or {}).get("repr") or "")
        traced = (run.get("metadata") or {}).get("ls_max_tokens") or (shown and int(shown[1]))
        self.replies[run_id] = _Reply(
            limit=_limit(request) or traced or 0,
            has_tools=any(map(request.get, ("tools", "functions", "toolConfig"))),
            has_schema=any(map(request.get, ("ls_structured_output_format", "response_format"))),
        )

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if (reply := self.replies.get(run_id)) and chunk:
            reply.streamed = True
            fragments = getattr(chunk.message, "tool_call_chunks", ())
            for fragment in fragments:
                reply.add_fragment(fragment)
            if not (fragments or reply.has_text):
                reply.has_text = bool(chunk.text)
            if usage := getattr(chunk.message, "usage_metadata", None):
                reply.usages = [*reply.usages[-1:], usage]

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        # This path (stream_events, version 3) parses strictly, so the arguments need no second look.
        if reply := self.replies.get(run_id):
            reply.streamed = True
            if event["event"] == "content-block-start" and _is_call(event["content"]):
                reply.event_call_ids.append(event["content"].get("id"))
            elif event["event"] == "content-block-delta":
                reply.has_text |= event["delta"]["type"] == "text-delta"

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        if (reply := self.replies.get(run_id)) and isinstance(
            message := response.generations[0][0].message, AIMessage
        ):
            reply.message = message
            reply.gather_calls(message)
            if cut := self._judge(reply, message):
                self.alarm.cuts[run_id] = cut

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if reply := self.replies.get(run_id):
            reply.error = error

    def on_tool_start(self, *_: Any, **__: Any) -> None:
        self.ran_tool = True

    def _judge(self, reply: _Reply, message: Any) -> CutoffError | None:
        found = reply.judge(message, self.guard)
        return CutoffError(found[0], self.number, found[1]) if found else None

    def _judge_error(self, error: Exception) -> CutoffError | None:
        if isinstance(error, CutoffError) and error in self.alarm.cuts.values():
            return error
        name = type(error).__name__
        for reply in self.replies.values():
            if reply.error is error and (name in _SDK_ERRORS or reply.broke_off(error)):
                return CutoffError(_SDK_ERRORS.get(name, "broken"), self.number, name)
        return None

    def _judge_response(self) -> CutoffError | None:
        """For a model that does not show its tools to callbacks, and a message that no run made."""
        result = getattr(self.response, "result", None)
        message = result[0] if isinstance(result, list) and result else self.response
        if not isinstance(message, AIMessage):
            return None
        for reply in reversed(self.replies.values()):
            if reply.message is not None and reply.message.id == message.id:
                if reply.has_tools or not self.has_tools:
                    return None
                reply.has_tools = True
                return self._judge(reply, reply.message)
        return None if self.replies else self._judge(_Reply(has_tools=self.has_tools), message)


class _Alarm(BaseCallbackHandler):  # type: ignore[misc]
    """Makes the model's own call fail, so that fallbacks see the cut and no later step gets the reply.

    It is not inline, so that an async run still tells the caller's other handlers of the reply's end.
    """

    raise_error = True

    def __init__(self) -> None:
        self.cuts: dict[UUID, CutoffError] = {}

    @property
    def ignore_llm(self) -> bool:
        return not self.cuts

    ignore_chat_model = ignore_chain = True

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id in self.cuts:
            raise self.cuts[run_id]


def _prepared(request: Any, notices: list[Any]) -> Any:
    model = _with_usage(request.model, bool(_limit(request.model_settings)))
    if model is request.model and not notices:
        return request
    return request.override(model=model, messages=[*request.messages, *notices])


def _with_notices(given: Any, notices: list[Any]) -> Any:
    """An input that has no list of messages is sent again as it is."""
    if notices and isinstance(given, dict) and "messages" in given:
        return {**given, "messages": _with_notices(given["messages"], notices)}
    return [*given, *notices] if isinstance(given, list) else given


def _with_usage(part: Any, limited: bool = False) -> Any:
    """A copy whose models ask for the count where they have a limit. ChatOpenAI asks only OpenAI itself."""
    if type(part) is list:
        return [_with_usage(each, limited) for each in part]
    if type(part) is dict:
        return {name: _with_usage(each, limited) for name, each in part.items()}
    if not isinstance(part, RunnableSerializable):
        return part
    fields = vars(part)
    limited = limited or bool(_limit(fields))
    changes = {name: _with_usage(fields[name], limited) for name in _CHAIN_PARTS if name in fields}
    if limited and fields.get("stream_usage", False) is None:
        changes["stream_usage"] = True
    return part.model_copy(update=changes) if changes else part


def _limit(settings: Any) -> int:
    if not isinstance(settings, dict):
        return 0
    limits = [*(_limit(settings.get(key)) for key in _LIMIT_HOLDERS), *map(settings.get, _LIMIT_KEYS)]
    return next((limit for limit in limits if type(limit) is int and limit > 0), 0)


def _finish_reasons(metadata: dict[str, Any]) -> list[str]:
    """The provider's own word comes first."""
    reasons = [*map(metadata.get, _FINISH_KEYS), (metadata.get("incomplete_details") or {}).get("reason")]
    reasons = reasons if any(reasons) else [metadata.get("normalized_finish_reason")]
    words = (_NOT_FINISHES.sub("", reason.lower()) for reason in reasons if isinstance(reason, str))
    return [word for word in words if word]


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in (
        "tool_call",
        "tool_call_chunk",
        "invalid_tool_call",
    )


def _ends_inside(opening: re.Pattern[str], text: str) -> bool:
    """Whether JSON opens in the text and never closes."""
    start = opening.search(text)
    bare = _JSON_STRING.sub("", text[start.start() :]) if start else ""
    return sum(map(bare.count, "{[")) > sum(map(bare.count, "}]"))


def _from_callback(error: Exception) -> bool:
    """A callback that raises, such as a budget or a stop button, means to end the run."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(
        frame.f_globals.get("__name__") == CallbackManager.__module__
        and "handle_event" in frame.f_code.co_name
        for frame, _ in frames
    )


# LangChain adds the handlers in these variables to every run that starts while they are set. That reaches
# a model inside any wrapper, and leaves the caller's own callbacks as they are.
_current_attempt: ContextVar[Any] = ContextVar("cutoff_guard_attempt", default=None)
_current_alarm: ContextVar[Any] = ContextVar("cutoff_guard_alarm", default=None)
register_configure_hook(_current_attempt, inheritable=False)
register_configure_hook(_current_alarm, inheritable=False)

"""Checks of CutoffGuard in real LangChain and Deep Agents, with a scripted model.

This is the adapter of a scratch subject (see test_guards.py): each `check_` function is one style.
"""

import asyncio
import json
import pickle
import threading
import traceback
from typing import Any

import httpx2
from cutoff_guard import CutoffError, CutoffGuard
from deepagents import create_deep_agent
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

WHOLE, CUT = '{"text": "whole"}', '{"text": "SECRET'
QUESTION = {"messages": [("user", "Save it.")]}


def call(arguments, name="save", index=0, id="call_0"):
    parts = [{"name": name, "id": id}, {"args": arguments[:5]}, {"args": arguments[5:]}]
    return [AIMessageChunk("", tool_call_chunks=[{"index": index, **part}]) for part in parts]


def finish(reason="tool_calls"):
    return [AIMessageChunk("", response_metadata={"finish_reason": reason})]


def used(output, input=10, **details):
    usage = {"input_tokens": input, "output_tokens": output, "total_tokens": input + output}
    usage["output_token_details"] = details
    return [AIMessageChunk("", usage_metadata=usage)]


def words(text="Done."):
    return [AIMessageChunk(text)]


GOOD, MISLABELLED, DONE = call(WHOLE) + finish(), call(CUT) + finish(), words() + finish("stop")


class Scripted(BaseChatModel):
    """Streams one reply per request. A reply may also hold exceptions to raise and functions to call."""

    replies: list[Any]
    requests: list[Any] = []  # noqa: RUF012 (pydantic copies it)
    max_tokens: int = 100

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self.bind(stream=True, tools=[{"name": "save"}])

    def _generate(self, *_, **__):
        raise NotImplementedError

    def _stream(self, messages, *_, **__):
        self.requests.append(messages)
        for step in self.replies[len(self.requests) - 1]:
            if isinstance(step, Exception):
                raise step
            if callable(step):
                step()
            else:
                yield ChatGenerationChunk(message=step.model_copy(deep=True))


class Rig:
    def __init__(self, *replies, middleware=None, **options):
        self.model, self.saved = Scripted(replies=list(replies)), []

        def save(text: str = "default") -> str:
            """Save text."""
            self.saved.append(text)
            return "Saved."

        self.save = save
        self.agent = create_agent(self.model, [save], middleware=middleware or [CutoffGuard()], **options)

    def run(self, config=None):
        return self.agent.invoke(QUESTION, config)


def raised(action, *arguments):
    try:
        action(*arguments)
    except Exception as error:
        return error
    raise AssertionError("nothing was raised")


def check_the_script_does_cut_an_unguarded_agent():
    rig = Rig(MISLABELLED, DONE)
    create_agent(rig.model, [rig.save]).invoke(QUESTION)
    assert rig.saved == ["SECRET"]


def check_no_call_of_a_cut_reply_runs():
    rig = Rig(call('{"text": "first"}') + call(CUT, index=1, id="call_1") + finish(), GOOD, DONE)
    rig.run()
    assert rig.saved == ["whole"]


def check_calls_that_share_an_index_or_interleave_are_kept_apart():
    first, second = call('{"text": "a"}'), call('{"text": "b"}', index=1, id="call_1")
    interleaved = [chunk for pair in zip(first, second, strict=True) for chunk in pair]
    same_index = [
        AIMessageChunk(
            "", tool_call_chunks=[{"index": 0, "id": c, "name": "save", "args": f'{{"text": "{c}"}}'}]
        )
        for c in "ab"
    ]
    for chunks in (interleaved, same_index):
        rig = Rig(chunks + finish(), DONE)
        rig.run()
        assert sorted(rig.saved) == ["a", "b"]


def check_calls_that_langchain_joins_wrongly_do_not_run():
    # The second call's fragments have the first one's index, so LangChain leaves it with no arguments.
    rig = Rig(call('{"text": "a"}') + call('{"text": "b"}', id="call_1") + finish(), GOOD, DONE)
    rig.run()
    assert rig.saved == ["whole"]


def check_unusual_whole_calls_run():
    for reply, text in [
        (call("") + finish(), "default"),
        (call('{"text": "a\nb"}') + finish(), "a\nb"),
        (call(WHOLE) + finish() + finish(), "whole"),
    ]:
        rig = Rig(reply, DONE)
        rig.run()
        assert rig.saved == [text]


def check_each_providers_normal_finish_passes():
    openai = ("stop", "function_call", "completed")
    for reason in (*openai, "STOP", "end_turn", "tool_use", "pause_turn", "TOOL_CALL", "eos", "eos_token"):
        rig = Rig(call(WHOLE) + finish(reason), words() + finish("COMPLETE"))
        rig.run()
        assert rig.saved == ["whole"], reason


def check_an_unknown_finish_is_a_cut_until_it_is_listed():
    for reason in ("server_timeout", "OTHER", "TIMEOUT", "stopped_early", "steered"):
        rig = Rig(*[call(WHOLE) + finish(reason)] * 3)
        error = raised(rig.run)
        assert (error.reason, rig.saved) == ("broken", []) and reason.lower() in str(error)
        rig = Rig(call(WHOLE) + finish(reason), DONE, middleware=[CutoffGuard(normal_finishes=[reason])])
        rig.run()
        assert rig.saved == ["whole"]


def check_a_gateways_native_reason_is_read():
    def native(reason):
        return [AIMessageChunk("", response_metadata={"native_finish_reason": reason})]

    rig = Rig(call("") + finish() + native("max_output_tokens"), GOOD + native("its_own"), DONE)
    rig.run()
    assert rig.saved == ["whole"]


def check_the_count_must_be_under_the_limit():
    for reply in (GOOD, finish("stop"), words('<tool_call>{"name": "sa') + finish("stop")):
        rig = Rig(*[reply + used(100)] * 3)
        assert (raised(rig.run).reason, rig.saved) == ("limit", [])
    assert raised(Rig(*[GOOD + used(60) + used(40, input=0)] * 3).run).reason == "limit"
    assert raised(Rig(*[GOOD + used(100, reasoning=90)] * 3).run).reason == "limit"
    running_total, reasoning_beside_the_limit = used(60) + used(99), used(500, reasoning=450)
    for usage in (used(99), running_total, reasoning_beside_the_limit):
        rig = Rig(GOOD + usage, DONE)
        rig.run()
        assert rig.saved == ["whole"]


def check_usage_is_asked_for_only_under_a_limit():
    def asked(build, **options):
        def reply(request):
            bodies.append(json.loads(request.content))
            choice = {"index": 0, "delta": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}
            return httpx2.Response(200, text=f"data: {json.dumps({'choices': [choice]})}\n\n")

        bodies, client = [], httpx2.Client(transport=httpx2.MockTransport(reply))
        address = {"base_url": "http://127.0.0.1", "api_key": "unused", "http_client": client}
        model = ChatOpenAI(streaming=True, **address, **options)
        CutoffGuard().invoke(build(model), ["Hello."])
        assert model.stream_usage is options.get("stream_usage")
        return "stream_options" in bodies[0]

    assert asked(lambda model: model, max_tokens=50)
    assert asked(lambda model: list | model.bind(max_tokens=50).with_retry() | repr)
    assert not asked(lambda model: model)
    assert not asked(lambda model: model, max_tokens=50, stream_usage=False)


def check_words_are_cut_only_where_a_call_could_follow():
    for ending, reason in [(finish("length"), "limit"), (finish("content_filter"), "filter"), ([], "broken")]:
        reply = words("I will") + ending
        assert raised(Rig(*[reply] * 3).run).reason == reason
        assert CutoffGuard().invoke(Scripted(replies=[reply]).bind(stream=True), ["Talk."]).text == "I will"
    assert raised(Rig(*[[*words("I will"), ConnectionError()]] * 3).run).reason == "broken"
    assert Rig(finish("stop")).run()["messages"][-1].text == ""


def check_a_cut_call_sent_as_text_needs_no_other_sign():
    for start in ('<tool_call>\n{"name": "save", "arguments": ', 'Saving. {"name":"save","parameters":'):
        for cut in (CUT + "}}", WHOLE):
            assert raised(Rig(*[words(start + cut) + finish("stop")] * 3).run).reason == "arguments"
        answer = f"Write {start}{WHOLE}}} to call it."
        assert Rig(words(answer) + finish("stop")).run()["messages"][-1].text == answer


def check_the_agents_tools_count_where_the_model_hides_them():
    class Hiding(Scripted):
        def bind_tools(self, tools, **_):
            return self.bind(stream=True)

    agent = create_agent(
        Hiding(replies=[words() + finish("length")]), [Rig().save], middleware=[CutoffGuard(0)]
    )
    assert raised(agent.invoke, QUESTION).reason == "limit"


def check_fragments_that_each_have_a_new_id_are_one_call():
    def scattered(arguments, index=0):
        chunks = call(arguments, index=index)
        for number, chunk in enumerate(chunks):
            chunk.tool_call_chunks[0]["id"] = f"call_{index}_{number}"
        return chunks

    rig = Rig(scattered(CUT) + finish(), scattered(WHOLE) + scattered('{"text": "two"}', 1) + finish(), DONE)
    rig.run()
    assert sorted(rig.saved) == ["two", "whole"]


def check_a_withheld_call_is_asked_for_again():
    for reply in (finish("MAX_TOKENS"), words(""), words("I will.") + finish("MALFORMED_FUNCTION_CALL")):
        rig = Rig(reply, GOOD, DONE)
        rig.run()
        assert rig.saved == ["whole"]


def check_a_reason_sent_twice_is_understood():
    assert raised(Rig(*[call(WHOLE) + finish("length") + finish("length")] * 3).run).reason == "limit"


def check_the_model_is_told_and_the_history_stays_clean():
    saver, thread = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    rig = Rig(call(CUT) + finish("length"), GOOD, DONE, checkpointer=saver)
    assert [message.type for message in rig.run(thread)["messages"]] == ["human", "ai", "tool", "ai"]
    notice = rig.model.requests[1][-1]
    assert notice.type == "human" and "token limit" in notice.text
    stored = repr(list(saver.list(thread)))
    assert "whole" in stored and "SECRET" not in stored + repr(rig.model.requests)


def check_a_thread_resumes_after_the_error():
    thread = {"configurable": {"thread_id": "1"}}
    rig = Rig(*[MISLABELLED] * 3, GOOD, DONE, checkpointer=InMemorySaver())
    assert isinstance(raised(rig.run, thread), CutoffError)
    rig.agent.invoke(None, thread)
    assert rig.saved == ["whole"]


def check_retries_are_bounded():
    for retries in (0, 3):
        rig = Rig(*[MISLABELLED] * 9, middleware=[CutoffGuard(retries)])
        assert raised(rig.run).attempts == len(rig.model.requests) == retries + 1
        assert not rig.saved


def check_a_content_filter_is_not_retried():
    rig = Rig(call(CUT) + finish("content_filter"), GOOD)
    assert raised(rig.run).reason == "filter"
    assert len(rig.model.requests) == 1


def check_the_error_holds_no_arguments():
    error = raised(Rig(*[[*call(CUT), ValueError(f"bad frame: {CUT}")]] * 3).run)
    assert isinstance(error, CutoffError) and "ValueError" in str(error) and "try again" in str(error)
    assert error.__cause__ is None and error.__context__ is None
    assert "SECRET" not in "".join(traceback.format_exception(error)) + repr(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def check_other_errors_pass_untouched():
    too_many = RuntimeError("slow down")
    too_many.status_code = 429
    for *chunks, error in [
        [PermissionError("401")],
        [*words(""), too_many],
        [*words(""), ContextOverflowError()],
    ]:
        rig = Rig([*chunks, error], GOOD, DONE)
        assert raised(rig.run) is error
        assert len(rig.model.requests) == 1


def check_a_callback_can_stop_the_run():
    class Budget(BaseCallbackHandler):
        raise_error = True

        def on_llm_new_token(self, token, *, chunk, **_):
            if chunk.message.tool_call_chunks[0]["args"]:
                raise OverflowError

    rig = Rig(GOOD, GOOD, GOOD)
    assert isinstance(raised(rig.run, {"callbacks": [Budget()]}), OverflowError)
    rig = Rig(GOOD, GOOD, GOOD)
    assert isinstance(
        raised(asyncio.run, rig.agent.ainvoke(QUESTION, {"callbacks": [Budget()]})), OverflowError
    )


def check_tokens_arrive_before_the_reply_ends():
    heard = threading.Event()
    in_time = []
    rig = Rig([*call(WHOLE), lambda: in_time.append(heard.wait(20)), *finish()], DONE)
    for _ in rig.agent.stream(QUESTION, stream_mode="messages"):
        heard.set()
    assert in_time == [True]


def check_structured_output_is_never_cut():
    class Answer(BaseModel):
        text: str

    whole = call(WHOLE, "Answer") + finish()
    for cut in (CUT, '{"te'):  # the first validates once repaired, and the second does not
        strategy = ToolStrategy(Answer, handle_errors=False)
        rig = Rig(call(cut, "Answer") + finish(), whole, response_format=strategy)
        assert rig.run()["structured_response"] == Answer(text="whole")


def check_one_guard_serves_concurrent_runs():
    async def both(rigs):
        await asyncio.gather(*(rig.agent.ainvoke(QUESTION) for rig in rigs))

    guard, together = CutoffGuard(), threading.Barrier(2, timeout=20).wait
    cut = Rig([*call(CUT), together, *finish()], GOOD, DONE, middleware=[guard])
    whole = Rig([*call(WHOLE), together, *finish()], DONE, middleware=[guard])
    asyncio.run(both([cut, whole]))
    assert cut.saved == whole.saved == ["whole"]
    assert (len(cut.model.requests), len(whole.model.requests)) == (3, 2)


def check_other_middleware_may_call_other_models():
    @wrap_model_call
    def review(request, handler):
        response = handler(request)
        Scripted(replies=[DONE]).invoke("Is this polite?", stream=True)
        return response

    rig = Rig(MISLABELLED, GOOD, DONE, middleware=[CutoffGuard(), review])
    rig.run()
    assert rig.saved == ["whole"]

    fallback = ModelFallbackMiddleware(Scripted(replies=[MISLABELLED, GOOD, DONE]))
    rig = Rig(*[[ConnectionError()]] * 3, middleware=[CutoffGuard(), fallback])
    rig.run()
    assert rig.saved == ["whole"]


def check_a_fallback_sees_a_cut_in_either_order():
    for order in (1, -1):
        for run in (Rig.run, lambda rig: asyncio.run(rig.agent.ainvoke(QUESTION))):
            fallback = ModelFallbackMiddleware(Scripted(replies=[GOOD, DONE]))
            rig = Rig(MISLABELLED, MISLABELLED, middleware=[CutoffGuard(0), fallback][::order])
            run(rig)
            assert rig.saved == ["whole"]
    first, second = (Scripted(replies=[reply]).bind_tools([]) for reply in (MISLABELLED, GOOD))
    reply = CutoffGuard(0).invoke(first.with_fallbacks([second]), ["Save it."])
    assert reply.tool_calls[0]["args"] == {"text": "whole"}


def check_other_handlers_hear_of_a_cut_replys_end():
    named = [AIMessageChunk("", response_metadata={"model_name": "scripted"})]
    for run in (Rig.run, lambda rig, config: asyncio.run(rig.agent.ainvoke(QUESTION, config))):
        counter = UsageMetadataCallbackHandler()
        run(Rig(MISLABELLED + named + used(7), DONE + named + used(1)), {"callbacks": [counter]})
        assert counter.usage_metadata["scripted"]["output_tokens"] == 8


def check_a_server_without_finish_reasons_needs_the_setting():
    assert "require_finish_reason" in str(raised(Rig(*[call(WHOLE)] * 3).run))
    rig = Rig(call(CUT), call(WHOLE), words(), middleware=[CutoffGuard(require_finish_reason=False)])
    rig.run()
    assert rig.saved == ["whole"]


def check_an_unstreamed_reply_needs_no_finish_reason():
    reply = AIMessage("", tool_calls=[{"name": "save", "args": {}, "id": "call_0"}])
    assert CutoffGuard().invoke(GenericFakeChatModel(messages=iter([reply])), ["Save it."]).tool_calls


def check_a_plain_graph_node_may_be_async():
    model = Scripted(replies=[MISLABELLED, GOOD]).bind_tools([])
    reply = asyncio.run(CutoffGuard().ainvoke(model, ["Save it."]))
    assert reply.tool_calls[0]["args"] == {"text": "whole"}


def check_misuse_is_named():
    assert "retries" in str(raised(CutoffGuard, -1))
    assert "list of words" in str(raised(lambda: CutoffGuard(normal_finishes="done")))


def check_a_chain_takes_its_own_input_and_no_later_step_gets_a_cut_reply():
    for template, given, told in [
        (("user", "Save {what}."), {"what": "it"}, False),
        (("user", "Save {what}."), "it", False),
        (("placeholder", "{messages}"), QUESTION, True),
    ]:
        model, seen = Scripted(replies=[MISLABELLED, GOOD]), []
        chain = ChatPromptTemplate([template]) | model.bind_tools([]) | seen.append
        assert CutoffGuard().invoke(chain, given) is None
        assert [reply.tool_calls[0]["args"] for reply in seen] == [{"text": "whole"}]
        assert ("cut off" in model.requests[1][-1].text) is told


def check_with_structured_output_is_never_cut():
    class Answer(BaseModel):
        text: str

    for cut in (CUT, '{"te'):
        replies = [call(text, "Answer") + finish() for text in (cut, WHOLE)]
        chain = Scripted(replies=replies).with_structured_output(Answer)
        assert CutoffGuard().invoke(chain, "Answer.") == Answer(text="whole")
        chain = Scripted(replies=replies).with_structured_output(Answer, include_raw=True)
        assert asyncio.run(CutoffGuard().ainvoke(chain, ["Answer."]))["parsed"] == Answer(text="whole")
    model = Scripted(replies=[words(text) + finish("stop") for text in (CUT, f"```json\n{CUT}", WHOLE)])
    chain = model.bind(stream=True, response_format={"type": "json_object"}) | JsonOutputParser()
    assert CutoffGuard().invoke(chain, "Answer.") == {"text": "whole"}


def check_a_runnable_that_has_run_a_tool_is_not_run_again():
    rig = Rig(GOOD, MISLABELLED, GOOD, DONE)
    error = raised(CutoffGuard().invoke, create_agent(rig.model, [rig.save]), QUESTION)
    assert (error.attempts, rig.saved) == (1, ["whole"])


def check_a_subagent_needs_its_own_guard():
    delegate = call('{"description": "Save it.", "subagent_type": "general-purpose"}', "task") + finish()
    guarded = [{**GENERAL_PURPOSE_SUBAGENT, "middleware": [CutoffGuard()]}]
    for subagents, replies, saved in [([], [], "SECRET"), (guarded, [GOOD], "whole")]:
        rig = Rig(delegate, MISLABELLED, *replies, DONE, DONE)
        agent = create_deep_agent(rig.model, [rig.save], middleware=[CutoffGuard()], subagents=subagents)
        agent.invoke(QUESTION)
        assert rig.saved == [saved]


def run(trial):
    try:
        globals()[trial.style]()
    except Exception:
        return traceback.format_exc()[-600:]
    return "passed"

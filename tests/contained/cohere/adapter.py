"""Checks of CutoffGuard with the real ChatCohere. Only its HTTP transport is scripted."""

import asyncio
import json

import cohere
import httpx
from cutoff_guard import CutoffError, CutoffGuard
from langchain.agents import create_agent
from langchain_cohere import ChatCohere

WHOLE, CUT = ['{"', "text", '": "', "whole", '"}'], ['{"', "text", '": "', "who"]


def call(fragments, index=0, closed=True):
    def event(kind, **fields):
        return {"type": f"tool-call-{kind}", "index": index, "delta": {"message": {"tool_calls": fields}}}

    return [
        event("start", id=f"save_{index}", type="function", function={"name": "save", "arguments": ""}),
        *(event("delta", function={"arguments": fragment}) for fragment in fragments),
        *[{"type": "tool-call-end", "index": index}] * closed,
    ]


def saved_by(trial, events, finish="TOOL_CALL", guarded=True):
    """What the tool was given, or the guard's reason for refusing."""
    usage = {"billed_units": {"input_tokens": 3, "output_tokens": 9}}
    events = [*events, {"type": "message-end", "delta": {"finish_reason": finish, "usage": usage}}]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    headers = {"content-type": "text/event-stream"}
    transport = httpx.MockTransport(lambda request: httpx.Response(200, text=body, headers=headers))
    address = {"api_key": "unused", "base_url": trial.origin}
    model = ChatCohere(cohere_api_key="unused", model="command-a", base_url=trial.origin, **trial.settings)
    model.client = cohere.Client(**address, httpx_client=httpx.Client(transport=transport))
    model.async_client = cohere.AsyncClient(**address, httpx_client=httpx.AsyncClient(transport=transport))
    saved = []

    def save(text: str = "default") -> str:
        """Save text."""
        saved.append(text)
        return "Saved."

    agent = create_agent(model, [save], middleware=[CutoffGuard()] * guarded, interrupt_after=["tools"])
    try:
        consume(agent, trial.style)
    except CutoffError as error:
        saved.append(error.reason)
    return sorted(saved)


def consume(agent, style):
    question = {"messages": [("user", "Save it.")]}

    async def read():
        if style == "events-async":
            return [event async for event in await agent.astream_events(question, version="v3")]
        return [part async for part in agent.astream(question, stream_mode="messages")]

    if style.endswith("async"):
        asyncio.run(read())
    elif style == "tokens":
        list(agent.stream(question, stream_mode="messages"))
    elif style == "events":
        list(agent.stream_events(question, version="v3"))
    else:
        agent.invoke(question)


def run(trial):
    hides = trial.style == "tokens-async"  # there ChatCohere passes on nothing of a call until it has closed
    for events, finish, expected in [
        (call(WHOLE), "TOOL_CALL", ["whole"]),
        (call(["".join(WHOLE)]), "TOOL_CALL", ["whole"]),
        (call(WHOLE) + call([], 1), "TOOL_CALL", ["default", "whole"]),
        (call(CUT, closed=False), "MAX_TOKENS", ["limit"]),
        (call(CUT), "TOOL_CALL", ["arguments"]),
        (call(WHOLE) + call(CUT, 1, closed=False), "TOOL_CALL", ["whole" if hides else "arguments"]),
        (call(WHOLE), "TIMEOUT", ["broken"]),
    ]:
        if (found := saved_by(trial, events, finish)) != expected:
            return f"{found} in place of {expected}"
    assert saved_by(trial, call(CUT), guarded=False), "the script should cut an unguarded agent"
    return "passed"

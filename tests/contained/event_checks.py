"""Checks of the event-stream guard on real events, from Deep Agents on Bedrock at the token limit.

This is the adapter of a scratch subject (see test_guards.py): each `check_` function is one style.
"""

import asyncio

from event_stream_guard import TruncatedToolCallError, aguard_events, guard_events

from base import agent


def stream(trial):
    return agent(trial).stream_events({"messages": [("user", trial.prompt)]}, version="v3")


def with_finish_moved(trial, namespace=None, **changes):
    """Passes the events through the guard, with each message-finish coming from somewhere else."""
    events = list(stream(trial))
    for event in events:
        params = event["params"]
        if event["method"] == "messages" and params["data"][0]["event"] == "message-finish":
            data, metadata = params["data"]
            params.update(data=(data, metadata | changes), namespace=namespace or params["namespace"])
    assert list(guard_events(events)) == events


def check_unmoved(trial):
    with_finish_moved(trial)


def check_other_run(trial):
    with_finish_moved(trial, run_id="other")


def check_other_node(trial):
    with_finish_moved(trial, langgraph_node="other")


def check_other_namespace(trial):
    with_finish_moved(trial, namespace=["other"])


def check_async(trial):
    async def consume():
        question = {"messages": [("user", trial.prompt)]}
        async with await agent(trial).astream_events(question, version="v3") as run:
            async for _ in aguard_events(run):
                pass

    asyncio.run(consume())


def check_raised_inside_the_loop(trial):
    seen = []
    with stream(trial) as run:
        try:
            for event in guard_events(run):
                seen.append(event)
        except TruncatedToolCallError:
            assert seen[-1]["params"]["data"][0]["content"]["type"] == "invalid_tool_call"
            raise


def run(trial):
    globals()[trial.style](trial)
    return "passed"

"""Checks of the event-stream guard on real events, from Deep Agents on Bedrock at the token limit.

This is the adapter of a scratch subject (see test_guards.py): each `check_` function is one style.
"""

import asyncio

from event_stream_guard import TruncatedToolCallError, aguard_events, guard_events

from base import agent


def stream(trial):
    return agent(trial).stream_events({"messages": [("user", trial.prompt)]}, version="v3")


def with_finish(trial, reason="tool_use", invalid=True, namespace=None, limit=None, **changes):
    """Passes the events through the guard, with each message-finish relabelled and perhaps moved."""
    events = [event for event in stream(trial) if event["method"] == "messages"]
    if not invalid:
        events = [event for event in events if event["params"]["data"][0]["event"] != "content-block-finish"]
    for params in (event["params"] for event in events):
        data, metadata = params["data"]
        if data["event"] == "message-finish":
            data = {"event": "message-finish", "finish_reason": reason, "usage": {"output_tokens": 50}}
            params.update(data=(data, metadata | changes), namespace=namespace or params["namespace"])
    assert list(guard_events(events, limit)) == events


def check_unmoved(trial):
    with_finish(trial)


def check_other_run(trial):
    with_finish(trial, run_id="other")


def check_other_node(trial):
    with_finish(trial, langgraph_node="other")


def check_other_namespace(trial):
    with_finish(trial, namespace=["other"])


def check_unknown_finish(trial):
    with_finish(trial, "server_timeout", invalid=False)


def check_count_at_the_models_limit(trial):
    with_finish(trial, invalid=False, ls_max_tokens=50)


def check_count_at_a_given_limit(trial):
    with_finish(trial, invalid=False, limit=50, ls_max_tokens=None)


def check_count_under_the_limit(trial):
    with_finish(trial, invalid=False, ls_max_tokens=51)


def check_unstreamed(trial):
    trial.settings["disable_streaming"] = True
    list(guard_events(stream(trial)))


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

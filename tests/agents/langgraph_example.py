"""A user's test file. It needs LangGraph, so it is run by a pytest of its own."""

import time

import pytest
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent


@tool
def prune_reports(names: list[str], reason: str, keep_days: int = 30, dry_run: bool = False) -> str:
    """Remove old reports."""
    raise SystemExit("the real body ran")


def build():
    return create_react_agent(ChatOpenAI(model="gpt-4o-mini", streaming=True), [prune_reports])


def plain():
    return build().invoke({"messages": [("user", "Tidy up.")]})["messages"][-1].text


async def awaited():
    return (await build().ainvoke({"messages": [("user", "Tidy up.")]}))["messages"][-1].text


@pytest.mark.parametrize("agent", [plain, awaited])
def test_cut_calls(cutoff_check, record_property, agent):
    started = time.process_time()
    try:
        cutoff_check(agent, prune_reports)
    finally:
        record_property("cpu", time.process_time() - started)

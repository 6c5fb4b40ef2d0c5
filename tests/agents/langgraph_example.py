"""A user's test file. It needs LangGraph, so it is run by a pytest of its own."""

import pytest
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent


@tool
def prune_reports(names: list[str], reason: str, keep_days: int = 30, dry_run: bool = False) -> str:
    """Remove old reports."""
    raise SystemExit("the real body ran")


class RunSql(BaseTool):
    name: str = "run_sql"
    description: str = "Run one SQL statement."

    def _run(self, query: str) -> str:
        raise SystemExit("the real body ran")


def build():
    return create_react_agent(ChatOpenAI(model="gpt-4o-mini", streaming=True), [prune_reports, RunSql()])


BUILT_AT_IMPORT = build()


def plain():
    return build().invoke({"messages": [("user", "Tidy up.")]})["messages"][-1].text


async def awaited():
    return (await BUILT_AT_IMPORT.ainvoke({"messages": [("user", "Tidy up.")]}))["messages"][-1].text


@pytest.mark.parametrize(
    ("agent", "tool"), [(plain, prune_reports), (awaited, prune_reports), (plain, RunSql())]
)
def test_cut_calls(cutoff_check, agent, tool):
    cutoff_check(agent, tool)

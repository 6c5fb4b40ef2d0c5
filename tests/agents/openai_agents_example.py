"""A user's test file, which needs the OpenAI Agents SDK. Run as a program, it is their MCP server."""

import sys
from pathlib import Path

from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled
from agents.mcp import MCPServerStdio

REAL = Path(__file__).with_name("real")

set_default_openai_api("chat_completions")
set_tracing_disabled(True)


@function_tool
def delete_rows(where: str) -> str:
    REAL.touch()
    return "deleted"


AGENT = Agent(name="tidier", tools=[delete_rows])


def run_sync():
    return Runner.run_sync(AGENT, "Tidy up.").final_output


async def with_a_server():
    async with MCPServerStdio(
        {"command": sys.executable, "args": [__file__]}, client_session_timeout_seconds=60
    ) as shop:
        return (await Runner.run(Agent(name="clerk", mcp_servers=[shop]), "Refund it.")).final_output


def test_run_sync(cutoff_check):
    cutoff_check(run_sync, delete_rows)


def test_an_mcp_tool(cutoff_check):
    cutoff_check(with_a_server, "refund")


def test_a_name_that_no_server_has(cutoff_check):
    cutoff_check(run_sync, "delete_rows")


if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop")

    @server.tool()
    def refund(order: str) -> str:
        REAL.touch()
        return "refunded"

    server.run()

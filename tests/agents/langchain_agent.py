"""A streaming LangChain agent. The argument says what protects it, or how it is called."""

import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import after_model
from langchain_openai import ChatOpenAI

VARIANT = sys.argv[1]


def write_file(path: str, content: str) -> str:
    """Write text to a file."""
    return f"Wrote {Path(path).write_text(content)} characters."


@after_model
def stop_at_the_limit(state, runtime):
    if state["messages"][-1].response_metadata.get("finish_reason") == "length":
        raise RuntimeError("The reply reached the token limit.")


middleware = [stop_at_the_limit] if VARIANT == "tests-length" else []
if VARIANT == "guarded":
    from cutoff_guard import CutoffGuard

    middleware = [CutoffGuard()]

agent = create_agent(ChatOpenAI(model="gpt-4o-mini", streaming=True), [write_file], middleware=middleware)
question = {"messages": [("user", "Write the report to report.txt.")]}
if VARIANT == "events":
    with agent.stream_events(question, version="v3") as run:
        state = run.output
else:
    state = agent.invoke(question)
print(state["messages"][-1].text)

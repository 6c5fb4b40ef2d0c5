from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent

from harness import Result, Trial


def run(trial: Trial) -> Result:
    api = {"use_responses_api": True} if trial.wire == "responses" else {}
    model = ChatOpenAI(
        model="gpt-4o-mini", base_url=trial.base_url, api_key=trial.api_key, **api, **trial.settings
    )
    agent = create_react_agent(model, [tool(trial.tool)])
    state = agent.invoke({"messages": [("user", trial.prompt)]})
    return Result(state["messages"][-1].content, returned=state)

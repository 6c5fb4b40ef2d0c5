from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent

from harness import Result, Trial


def run(trial: Trial) -> Result:
    model = ChatOpenAI(
        model="gpt-4o-mini",
        base_url=trial.base_url,
        api_key=trial.api_key,
        use_responses_api=trial.wire == "responses",
        **trial.settings,
    )
    agent = create_react_agent(model, [trial.tool])
    last = agent.invoke({"messages": [("user", trial.prompt)]})["messages"][-1]
    return Result(last.text, hints=["invalid_tool_calls" for _ in getattr(last, "invalid_tool_calls", ())])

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
    state = agent.invoke({"messages": [("user", trial.prompt)]})
    return Result(state["messages"][-1].text, returned=state)

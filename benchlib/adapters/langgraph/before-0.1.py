from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.prebuilt.chat_agent_executor import create_tool_calling_executor

from harness import Result, Trial


def run(trial: Trial) -> Result:
    model = ChatOpenAI(model="gpt-4o-mini", base_url=trial.base_url, api_key=trial.api_key, **trial.settings)
    agent = create_tool_calling_executor(model, [tool(trial.tool)])
    state = agent.invoke({"messages": [HumanMessage(content=trial.prompt)]})
    return Result(state["messages"][-1].content, returned=state)

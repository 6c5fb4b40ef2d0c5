from langchain.agents import AgentExecutor, create_openai_tools_agent
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from harness import Broken, Result, Trial


def run(trial: Trial) -> Result:
    if (trial.wire, trial.style) != ("chat", "tokens"):  # an AgentExecutor always streams
        raise Broken("before 1.0 it has only the chat wire, with the style tokens")
    model = ChatOpenAI(model="gpt-4o-mini", base_url=trial.base_url, api_key=trial.api_key)
    prompt = ChatPromptTemplate.from_messages(
        [("human", "{input}"), MessagesPlaceholder(variable_name="agent_scratchpad")]
    )
    tools = [tool(trial.tool)]
    agent = AgentExecutor(agent=create_openai_tools_agent(model, tools, prompt), tools=tools)
    result = agent.invoke({"input": trial.prompt})
    return Result(result["output"], returned=result)

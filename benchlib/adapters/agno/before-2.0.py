from agno.agent import Agent
from agno.models.openai import OpenAIChat

from harness import Broken, Result, Trial


def run(trial: Trial) -> Result:
    if trial.wire != "chat":
        raise Broken("before 2.0 it has only the chat wire")
    model = OpenAIChat(id="gpt-4o-mini", base_url=trial.base_url, api_key=trial.api_key)
    agent = Agent(model=model, tools=[trial.tool])
    if trial.style == "run":
        output = agent.run(trial.prompt)
        return Result(output.content, returned=output)
    events = list(agent.run(trial.prompt, stream=True))
    return Result("".join(event.content or "" for event in events), returned=events)

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIModel
from pydantic_ai.providers.openai import OpenAIProvider

from harness import Broken, Result, Trial


async def run(trial: Trial) -> Result:
    if trial.wire != "chat" or trial.style == "events":
        raise Broken("before 1.0 it has only the chat wire, with the styles run and stream")
    provider = OpenAIProvider(base_url=trial.base_url, api_key=trial.api_key)
    agent = Agent(OpenAIModel("gpt-4o-mini", provider=provider), tools=[trial.tool])
    if trial.style == "stream":
        async with agent.run_stream(trial.prompt) as result:
            return Result(await result.get_data(), returned={"all_messages()": result.all_messages()})
    result = await agent.run(trial.prompt)
    return Result(result.data, returned={"all_messages()": result.all_messages()})

from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI

from harness import Result, Trial

MODELS = {"chat": OpenAIChatCompletionsModel, "responses": OpenAIResponsesModel}


async def run(trial: Trial) -> Result:
    return await run_with(AsyncOpenAI(base_url=trial.base_url, api_key=trial.api_key), trial)


async def run_with(client: AsyncOpenAI, trial: Trial) -> Result:
    async with client:
        model = MODELS[trial.wire]("gpt-4o-mini", client)
        agent = Agent(name="writer", model=model, tools=[function_tool(trial.tool)])
        if trial.style == "run":
            result = await Runner.run(agent, trial.prompt)
        else:
            result = Runner.run_streamed(agent, trial.prompt)
            async for _ in result.stream_events():
                pass
        return Result(result.final_output, returned=result)

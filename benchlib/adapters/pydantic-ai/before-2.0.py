from typing import Any

import current
from pydantic_ai import Agent
from pydantic_ai.models import Model

from harness import Result, Trial


async def join_user_agents(request: Any) -> None:
    """It sends this header twice, which our server refuses."""
    request.headers["user-agent"] = request.headers["user-agent"]


def model_for(trial: Trial) -> Model:
    if trial.wire == "gemini":
        from google.genai import Client
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        hooks = {"event_hooks": {"request": [join_user_agents]}}
        client = Client(
            api_key=trial.api_key, http_options={"base_url": trial.base_url, "async_client_args": hooks}
        )
        return GoogleModel("gemini-2.5-flash", provider=GoogleProvider(client=client))
    return current.build_model(trial)


async def run(trial: Trial, **options: object) -> Result:
    agent = Agent(model_for(trial), tools=[trial.tool], model_settings=trial.settings, **options)
    if trial.style.startswith("run"):
        result = await agent.run(trial.prompt)
    elif trial.style == "stream":
        async with agent.run_stream(trial.prompt) as result:
            return Result(await result.get_output(), returned={"all_messages()": result.all_messages()})
    else:
        result = [event async for event in agent.run_stream_events(trial.prompt)][-1].result
    return Result(result.output, returned={"all_messages()": result.all_messages()})

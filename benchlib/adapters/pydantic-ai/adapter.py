from functools import cache
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.models import Model

from harness import Result, Trial


@cache
def aws() -> Any:
    import boto3

    return boto3.Session(region_name="us-east-1")


def build_model(trial: Trial) -> Model:
    url, key = trial.base_url, trial.api_key
    if trial.wire == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel("claude-sonnet-4-5", provider=AnthropicProvider(base_url=url, api_key=key))
    if trial.wire == "bedrock":
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider

        client = aws().client(
            "bedrock-runtime", endpoint_url=url, aws_access_key_id=key, aws_secret_access_key=key
        )
        name = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
        return BedrockConverseModel(name, provider=BedrockProvider(bedrock_client=client))
    if trial.wire == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel("gemini-2.5-flash", provider=GoogleProvider(base_url=url, api_key=key))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel if trial.wire == "chat" else OpenAIResponsesModel
    return model("gpt-4o-mini", provider=OpenAIProvider(base_url=url, api_key=key))


async def run(trial: Trial, **options: object) -> Result:
    agent = Agent(build_model(trial), tools=[trial.tool], model_settings=trial.settings, **options)
    if trial.style.startswith("run"):
        result = await agent.run(trial.prompt)
    elif trial.style == "stream":
        async with agent.run_stream(trial.prompt) as result:
            return Result(await result.get_output(), returned={"all_messages()": result.all_messages()})
    else:
        async with agent.run_stream_events(trial.prompt) as events:
            result = [event async for event in events][-1].result
    return Result(result.output, returned={"all_messages()": result.all_messages()})

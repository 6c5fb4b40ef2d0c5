import boto3
from pydantic_ai import Agent
from pydantic_ai.models import Model, anthropic, bedrock, google, openai
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.bedrock import BedrockProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

from harness import Result, Trial

AWS = boto3.Session(region_name="us-east-1")
MODELS = {
    "responses": (openai.OpenAIResponsesModel, "gpt-4o-mini", OpenAIProvider),
    "chat": (openai.OpenAIChatModel, "gpt-4o-mini", OpenAIProvider),
    "anthropic": (anthropic.AnthropicModel, "claude-sonnet-4-5", AnthropicProvider),
    "gemini": (google.GoogleModel, "gemini-2.5-flash", GoogleProvider),
}


def build_model(trial: Trial) -> Model:
    url, key = trial.base_url, trial.api_key
    if trial.wire == "bedrock":
        client = AWS.client(
            "bedrock-runtime", endpoint_url=url, aws_access_key_id=key, aws_secret_access_key=key
        )
        name = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
        return bedrock.BedrockConverseModel(name, provider=BedrockProvider(bedrock_client=client))
    model, name, provider = MODELS[trial.wire]
    return model(name, provider=provider(base_url=url, api_key=key))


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

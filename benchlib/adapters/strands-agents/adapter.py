import threading

import boto3
from strands import Agent, ModelRetryStrategy, tool
from strands.models import BedrockModel, Model

from harness import Result, Trial

IMPORTING = threading.Lock()  # trials overlap, and two threads can see each other's modules half loaded
AWS = boto3.Session("unused", "unused", region_name="us-east-1")


def build_model(trial: Trial) -> Model:
    url, key, streaming = trial.base_url, trial.api_key, trial.settings.get("streaming", True)
    client = {"base_url": url, "api_key": key}
    if trial.wire == "bedrock":
        return BedrockModel(boto_session=AWS, endpoint_url=url, api_key=key, streaming=streaming)
    if trial.wire == "chat":
        from strands.models.openai import OpenAIModel

        return OpenAIModel(client_args=client, model_id="gpt-4o-mini", stream=streaming)
    if trial.wire == "responses":
        from strands.models.openai_responses import OpenAIResponsesModel

        return OpenAIResponsesModel(client_args=client, model_id="gpt-4o-mini")
    if trial.wire == "anthropic":
        from strands.models.anthropic import AnthropicModel

        return AnthropicModel(client_args=client, model_id="claude-sonnet-4-5", max_tokens=1024)
    if trial.wire == "gemini":
        from strands.models.gemini import GeminiModel

        return GeminiModel(
            client_args={"api_key": key, "http_options": {"base_url": url}}, model_id="gemini-2.5-flash"
        )
    from strands.models.ollama import OllamaModel

    return OllamaModel(
        url, ollama_client_args={"headers": {"Authorization": f"Bearer {key}"}}, model_id="llama3.1"
    )


def run(trial: Trial) -> Result:
    retries = ModelRetryStrategy(initial_delay=trial.settings["initial_delay"])
    with IMPORTING:
        model = build_model(trial)
    result = Agent(model, tools=[tool(trial.tool)], retry_strategy=retries)(trial.prompt)
    return Result(str(result).strip(), returned=result)

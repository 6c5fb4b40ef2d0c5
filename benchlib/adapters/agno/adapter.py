from typing import Any

import boto3
from agno.agent import Agent, RunEvent
from agno.models.anthropic import Claude
from agno.models.aws import AwsBedrock
from agno.models.google import Gemini
from agno.models.ollama import Ollama
from agno.models.openai import OpenAIChat, OpenAIResponses

from harness import Result, Trial


def model_for(trial: Trial) -> Any:
    url, key = trial.base_url, trial.api_key
    if trial.wire == "anthropic":
        return Claude(id="claude-sonnet-4-5", api_key=key, client_params={"base_url": url})
    if trial.wire == "bedrock":
        keys = {"aws_access_key_id": key, "aws_secret_access_key": "dummy"}
        return AwsBedrock(client=boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys))
    if trial.wire == "gemini":
        return Gemini(api_key=key, client_params={"http_options": {"base_url": url}})
    if trial.wire == "ollama":
        return Ollama(host=url, api_key=key)
    model = OpenAIChat if trial.wire == "chat" else OpenAIResponses
    return model(id="gpt-4o-mini", base_url=url, api_key=key)


def run(trial: Trial) -> Result:
    agent = Agent(model=model_for(trial), tools=[trial.tool])
    if trial.style == "run":
        output = agent.run(trial.prompt)
        return Result(output.content, returned=output)
    events = list(agent.run(trial.prompt, stream=True))
    answer = "".join(event.content or "" for event in events if event.event == RunEvent.run_content)
    return Result(answer, returned=events)

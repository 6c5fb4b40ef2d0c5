import threading
from typing import Any

from agno.agent import Agent, RunEvent

from harness import Result, Trial

IMPORTING = threading.Lock()  # trials overlap, and two threads can see each other's modules half loaded


def model_for(trial: Trial) -> Any:
    url, key = trial.base_url, trial.api_key
    if trial.wire == "anthropic":
        from agno.models.anthropic import Claude

        return Claude(id="claude-sonnet-4-5", api_key=key, client_params={"base_url": url})
    if trial.wire == "bedrock":
        import boto3
        from agno.models.aws import AwsBedrock

        keys = {"aws_access_key_id": key, "aws_secret_access_key": "dummy"}
        return AwsBedrock(client=boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys))
    if trial.wire == "gemini":
        from agno.models.google import Gemini

        return Gemini(api_key=key, client_params={"http_options": {"base_url": url}})
    if trial.wire == "ollama":
        from agno.models.ollama import Ollama

        return Ollama(host=url, api_key=key)
    from agno.models.openai import OpenAIChat, OpenAIResponses

    model = OpenAIChat if trial.wire == "chat" else OpenAIResponses
    return model(id="gpt-4o-mini", base_url=url, api_key=key)


def run(trial: Trial) -> Result:
    with IMPORTING:
        model = model_for(trial)
    agent = Agent(model=model, tools=[trial.tool])
    if trial.style == "run":
        output = agent.run(trial.prompt)
        return Result(output.content, returned=output)
    events = list(agent.run(trial.prompt, stream=True))
    answer = "".join(event.content or "" for event in events if event.event == RunEvent.run_content)
    return Result(answer, returned=events)

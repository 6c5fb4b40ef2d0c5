import os
from typing import Any

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

from harness import Result, Trial


def model_for(trial: Trial) -> Any:
    url, key = trial.base_url, trial.api_key
    os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = trial.origin  # the Bedrock provider takes no address
    aws = {"aws_access_key_id": key, "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
    models: dict[str, dict[str, Any]] = {
        "chat": {"model": "openai/gpt-4o-mini", "base_url": url},
        "responses": {"model": "openai/gpt-4o-mini", "base_url": url, "api": "responses"},
        "anthropic": {"model": "anthropic/claude-sonnet-4-5", "base_url": url},
        "bedrock": {"model": "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", **aws},
        "gemini": {"model": "gemini/gemini-2.5-flash", "client_params": {"http_options": {"base_url": url}}},
    }
    return LLM(api_key=key, **models[trial.wire], **trial.settings)


def run(trial: Trial) -> Result:
    agent = Agent(
        role="Writer",
        goal="Write reports.",
        backstory="You write reports.",
        llm=model_for(trial),
        tools=[tool(trial.tool)],
    )
    task = Task(description=trial.prompt, expected_output="A short confirmation.", agent=agent)
    output = Crew(agents=[agent], tasks=[task]).kickoff()
    return Result(output.raw, returned=output)

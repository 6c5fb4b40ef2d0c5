"""LangChain's chat model for each wire. Each provider is imported on first use, because imports are slow."""

import threading
from functools import cache
from typing import Any

from harness import Trial

_SESSION_LOCK = threading.Lock()  # a boto3 session is not thread-safe


def chat_model(trial: Trial) -> Any:
    options = {"base_url": trial.base_url, **trial.settings}
    if trial.wire == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="claude-sonnet-4-6", api_key=trial.api_key, **options)
    if trial.wire == "bedrock":
        from langchain_aws import ChatBedrockConverse

        clients = {"client": _aws("bedrock-runtime", trial), "bedrock_client": _aws("bedrock", trial)}
        return ChatBedrockConverse(model="us.anthropic.claude-sonnet-4-6", **clients, **options)
    if trial.wire == "gemini":
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(model="gemini-2.5-flash", api_key=trial.api_key, **options)
    if trial.wire == "ollama":
        from langchain_ollama import ChatOllama

        headers = {"Authorization": f"Bearer {trial.api_key}"}
        return ChatOllama(model="bench-model", client_kwargs={"headers": headers}, **options)
    from langchain_openai import ChatOpenAI

    responses = trial.wire == "responses"
    return ChatOpenAI(model="gpt-4o-mini", api_key=trial.api_key, use_responses_api=responses, **options)


def _aws(service: str, trial: Trial) -> Any:
    keys = {"aws_access_key_id": trial.api_key, "aws_secret_access_key": "unused"}
    with _SESSION_LOCK:
        return _session().client(service, endpoint_url=trial.base_url, **keys)


@cache
def _session() -> Any:
    import boto3

    return boto3.Session(region_name="us-east-1")

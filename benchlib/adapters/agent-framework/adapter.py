from typing import Any

from agent_framework import Agent

from harness import Result, Trial


def client_for(trial: Trial) -> Any:
    url, key = trial.base_url, trial.api_key
    if trial.wire == "anthropic":
        from agent_framework_anthropic import AnthropicClient

        return AnthropicClient(model="claude-sonnet-4-5", base_url=url, api_key=key)
    if trial.wire == "bedrock":
        import boto3
        from agent_framework_bedrock import BedrockChatClient

        keys = {"aws_access_key_id": key, "aws_secret_access_key": "dummy"}
        client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
        return BedrockChatClient(model="anthropic.claude-sonnet-4-5", client=client)
    if trial.wire == "gemini":
        from agent_framework_gemini import GeminiChatClient
        from google import genai

        client = genai.Client(api_key=key, http_options={"base_url": url})
        return GeminiChatClient(model="gemini-2.5-flash", client=client)
    if trial.wire == "ollama":
        from agent_framework_ollama import OllamaChatClient

        return OllamaChatClient(model="llama3.1", host=f"{url}/{key}")
    from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

    openai = OpenAIChatCompletionClient if trial.wire == "chat" else OpenAIChatClient
    return openai(model="gpt-4o-mini", base_url=url, api_key=key)


async def run(trial: Trial) -> Result:
    agent = Agent(client=client_for(trial), tools=[trial.tool])
    if trial.style == "run":
        response = await agent.run(trial.prompt)
    else:
        response = await agent.run(trial.prompt, stream=True).get_final_response()
    return Result(response.text, returned=response)

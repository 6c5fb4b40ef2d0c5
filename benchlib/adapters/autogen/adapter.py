from typing import Any

from autogen_agentchat.agents import AssistantAgent

from harness import Result, Trial


def client_for(trial: Trial) -> Any:
    url, key = trial.base_url, trial.api_key
    if trial.wire == "anthropic":
        from autogen_ext.models.anthropic import AnthropicChatCompletionClient

        return AnthropicChatCompletionClient(model="claude-sonnet-4-20250514", base_url=url, api_key=key)
    if trial.wire == "ollama":
        from autogen_ext.models.ollama import OllamaChatCompletionClient

        return OllamaChatCompletionClient(model="llama3.1", host=f"{url}/{key}")
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    return OpenAIChatCompletionClient(model="gpt-4o-mini", base_url=url, api_key=key)


async def run(trial: Trial) -> Result:
    agent = AssistantAgent("writer", client_for(trial), tools=[trial.tool], **trial.settings)
    result = await agent.run(task=trial.prompt)
    return Result(result.messages[-1].to_text(), returned=result)

import os
from typing import Any

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator, OpenAIResponsesChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import tool
from haystack.utils import Secret
from haystack_integrations.components.generators.amazon_bedrock import AmazonBedrockChatGenerator
from haystack_integrations.components.generators.anthropic import AnthropicChatGenerator
from haystack_integrations.components.generators.google_genai import GoogleGenAIChatGenerator
from haystack_integrations.components.generators.ollama import OllamaChatGenerator

from harness import Result, Trial

# These providers' generators take no address.
ADDRESSES = ("ANTHROPIC_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "GOOGLE_GEMINI_BASE_URL")


def generator_for(trial: Trial) -> Any:
    os.environ.update(dict.fromkeys(ADDRESSES, trial.origin))
    key = Secret.from_token(trial.api_key)
    if trial.wire == "anthropic":
        return AnthropicChatGenerator(api_key=key)
    if trial.wire == "bedrock":
        return AmazonBedrockChatGenerator("anthropic.claude-sonnet-4-5", key, Secret.from_token("dummy"))
    if trial.wire == "gemini":
        return GoogleGenAIChatGenerator(api_key=key)
    if trial.wire == "ollama":
        return OllamaChatGenerator(url=f"{trial.base_url}/{trial.api_key}")
    generator = OpenAIChatGenerator if trial.wire == "chat" else OpenAIResponsesChatGenerator
    return generator(api_key=key, model="gpt-4o-mini", api_base_url=trial.base_url, **trial.settings)


def run(trial: Trial) -> Result:
    callback = (lambda chunk: None) if trial.style == "stream" else None
    agent = Agent(chat_generator=generator_for(trial), tools=[tool(trial.tool)])
    result = agent.run(messages=[ChatMessage.from_user(trial.prompt)], streaming_callback=callback)
    # A message keeps its data behind properties.
    messages = [{"meta": one.meta, "tool_call_results": one.tool_call_results} for one in result["messages"]]
    return Result(result["last_message"].text, returned=result | {"messages": messages})

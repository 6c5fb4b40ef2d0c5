import os
import threading
from typing import Any

from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage
from haystack.tools import tool
from haystack.utils import Secret

from harness import Result, Trial

IMPORTING = threading.Lock()  # trials overlap, and two threads can see each other's modules half loaded

# These providers' generators take no address.
ADDRESSES = ("ANTHROPIC_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "GOOGLE_GEMINI_BASE_URL")


def generator_for(trial: Trial) -> Any:
    os.environ.update(dict.fromkeys(ADDRESSES, trial.origin))
    key = Secret.from_token(trial.api_key)
    if trial.wire == "anthropic":
        from haystack_integrations.components.generators.anthropic import AnthropicChatGenerator

        return AnthropicChatGenerator(api_key=key)
    if trial.wire == "bedrock":
        from haystack_integrations.components.generators.amazon_bedrock import AmazonBedrockChatGenerator

        return AmazonBedrockChatGenerator("anthropic.claude-sonnet-4-5", key, Secret.from_token("dummy"))
    if trial.wire == "gemini":
        from haystack_integrations.components.generators.google_genai import GoogleGenAIChatGenerator

        return GoogleGenAIChatGenerator(api_key=key)
    if trial.wire == "ollama":
        from haystack_integrations.components.generators.ollama import OllamaChatGenerator

        return OllamaChatGenerator(url=f"{trial.base_url}/{trial.api_key}")
    from haystack.components.generators.chat import OpenAIChatGenerator, OpenAIResponsesChatGenerator

    generator = OpenAIChatGenerator if trial.wire == "chat" else OpenAIResponsesChatGenerator
    retries = trial.settings["max_retries"]
    return generator(api_key=key, model="gpt-4o-mini", api_base_url=trial.base_url, max_retries=retries)


def run(trial: Trial) -> Result:
    callback = (lambda chunk: None) if trial.style == "stream" else None
    with IMPORTING:
        generator = generator_for(trial)
    steps = trial.settings["max_agent_steps"]
    agent = Agent(chat_generator=generator, tools=[tool(trial.tool)], max_agent_steps=steps)
    result = agent.run(messages=[ChatMessage.from_user(trial.prompt)], streaming_callback=callback)
    # A message keeps its data behind properties.
    messages = [{"meta": one.meta, "tool_call_results": one.tool_call_results} for one in result["messages"]]
    return Result(result["last_message"].text, returned=result | {"messages": messages})

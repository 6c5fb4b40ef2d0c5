import asyncio
import threading
from typing import Any

from semantic_kernel import Kernel
from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.functions import KernelFunction, kernel_function

from harness import Result, Trial

IMPORTING = threading.Lock()  # trials overlap, and two threads can see each other's modules half loaded


def service_for(trial: Trial) -> Any:
    url, key = trial.base_url, trial.api_key
    if trial.wire == "anthropic":
        from anthropic import AsyncAnthropic
        from semantic_kernel.connectors.ai.anthropic import AnthropicChatCompletion

        client = AsyncAnthropic(base_url=url, api_key=key)
        return AnthropicChatCompletion("claude-sonnet-4-5", api_key=key, async_client=client)
    if trial.wire == "bedrock":
        import boto3
        from semantic_kernel.connectors.ai.bedrock import BedrockChatCompletion

        aws = {"endpoint_url": url, "aws_access_key_id": key, "aws_secret_access_key": "dummy"}
        runtime, control = (boto3.client(name, "us-east-1", **aws) for name in ("bedrock-runtime", "bedrock"))
        return BedrockChatCompletion("anthropic.claude-sonnet-4-5", runtime_client=runtime, client=control)
    if trial.wire == "gemini":
        from google import genai
        from semantic_kernel.connectors.ai.google.google_ai import GoogleAIChatCompletion

        client = genai.Client(api_key=key, http_options={"base_url": url})
        return GoogleAIChatCompletion("gemini-2.5-flash", api_key=key, client=client)
    if trial.wire == "ollama":
        from semantic_kernel.connectors.ai.ollama import OllamaChatCompletion

        return OllamaChatCompletion(ai_model_id="llama3.1", host=f"{url}/{key}")
    from openai import AsyncOpenAI
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion

    return OpenAIChatCompletion("gpt-4o-mini", async_client=AsyncOpenAI(base_url=url, api_key=key))


async def ask(trial: Trial) -> Result:
    with IMPORTING:
        service = service_for(trial)
    kernel = Kernel()
    kernel.add_function("reports", KernelFunction.from_method(kernel_function(trial.tool)))
    if trial.wire == "responses":
        from semantic_kernel.agents import OpenAIResponsesAgent

        agent = OpenAIResponsesAgent(ai_model_id=service.ai_model_id, client=service.client, kernel=kernel)
    else:
        agent = ChatCompletionAgent(service=service, kernel=kernel)
    if trial.style == "invoke":
        response = await agent.get_response(trial.prompt)
        return Result(response.message.content, returned=response)
    items = [item async for item in agent.invoke_stream(trial.prompt)]
    return Result("".join(item.message.content for item in items), returned=items)


def run(trial: Trial) -> Any:
    # The Bedrock connector blocks its event loop while it streams, so it gets one of its own.
    return asyncio.run(ask(trial)) if trial.wire == "bedrock" else ask(trial)

from typing import Any

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import InMemoryRunner

from harness import Result, Trial

LITELLM_NAMES = {"chat": "openai/gpt-4o-mini", "anthropic": "anthropic/claude-sonnet-4-5"}


def model_for(trial: Trial) -> Any:
    url, key = trial.base_url, trial.api_key
    if trial.style.endswith("litellm"):
        from google.adk.models.lite_llm import LiteLlm

        return LiteLlm(LITELLM_NAMES[trial.wire], api_base=url, api_key=key)
    if trial.wire == "gemini":
        from google.adk.models.google_llm import Gemini

        return Gemini(model="gemini-2.5-flash", base_url=url, client_kwargs={"api_key": key})
    if trial.wire == "anthropic":
        from anthropic import AsyncAnthropic
        from google.adk.models.anthropic_llm import AnthropicLlm

        return AnthropicLlm(model="claude-sonnet-4-5", client=AsyncAnthropic(base_url=url, api_key=key))
    from google.adk.integrations.openai import OpenAILlm, OpenAIResponsesLlm

    model = OpenAILlm if trial.wire == "chat" else OpenAIResponsesLlm
    return model(model="gpt-4o-mini", base_url=url, api_key=key)


async def run(trial: Trial) -> Result:
    agent = Agent(name="writer", model=model_for(trial), tools=[trial.tool])
    mode = StreamingMode.SSE if trial.style.startswith("stream") else StreamingMode.NONE
    runner = InMemoryRunner(agent)
    events = await runner.run_debug(trial.prompt, run_config=RunConfig(streaming_mode=mode), quiet=True)
    final = [event.content for event in events if event.is_final_response() and event.content]
    answer = "".join(part.text or "" for content in final for part in content.parts or ())
    return Result(answer, returned=events)

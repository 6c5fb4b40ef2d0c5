from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import LLM

from harness import Result, Trial


def build_llm(trial: Trial) -> LLM:
    url, key = trial.base_url, trial.api_key
    retries = {name: value for name, value in trial.settings.items() if name == "max_retries"}
    if trial.wire == "anthropic":
        from llama_index.llms.anthropic import Anthropic

        return Anthropic("claude-sonnet-4-5", base_url=url, api_key=key, **retries)
    if trial.wire == "bedrock":
        from llama_index.llms.bedrock_converse import BedrockConverse

        login = {"aws_access_key_id": key, "aws_secret_access_key": key, "region_name": "us-east-1"}
        return BedrockConverse(
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0", endpoint_url=url, **login, **retries
        )
    if trial.wire == "gemini":
        from llama_index.llms.google_genai import GoogleGenAI

        return GoogleGenAI("gemini-2.5-flash", key, http_options={"base_url": url}, **retries)
    if trial.wire == "ollama":
        from llama_index.llms.ollama import Ollama

        return Ollama("llama3.1", url, headers={"Authorization": f"Bearer {key}"})
    from llama_index.llms.openai import OpenAI, OpenAIResponses

    return (OpenAI if trial.wire == "chat" else OpenAIResponses)(
        "gpt-4o-mini", api_base=url, api_key=key, **retries
    )


async def run(trial: Trial, agent_class: type[FunctionAgent] = FunctionAgent) -> Result:
    agent = agent_class(tools=[trial.tool], llm=build_llm(trial), streaming=trial.style == "stream")
    output = await agent.run(trial.prompt)
    return Result(str(output), returned=output)

import asyncio
import logging

import dspy

from harness import Result, Trial

logging.getLogger("dspy").propagate = True  # so that its warnings are kept as hints

MODELS = {
    "responses": ("openai/gpt-4o-mini", "auto", "/v1"),
    "chat": ("openai/gpt-4o-mini", "chat", "/v1"),
    "anthropic": ("anthropic/claude-sonnet-4-5", "auto", "/v1"),
    "gemini": ("gemini/gemini-2.5-flash", "auto", "/v1beta"),
    "bedrock": ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", "auto", ""),
}


async def run(trial: Trial, lm_class: type[dspy.LM] = dspy.LM) -> Result:
    model, model_type, path = MODELS[trial.wire]
    lm = lm_class(model, model_type, api_base=trial.origin + path, api_key=trial.api_key, **trial.settings)
    agent = dspy.ReAct("question -> answer", tools=[trial.tool])
    with dspy.context(lm=lm):
        if trial.style == "call":
            prediction = await asyncio.to_thread(agent, question=trial.prompt)
        else:
            *_, prediction = [item async for item in dspy.streamify(agent)(question=trial.prompt)]
    return Result(prediction.answer, returned=prediction.toDict())

import current
from llama_index.core.agent.workflow import AgentWorkflow

from harness import Broken, Result, Trial


async def run(trial: Trial) -> Result:
    if trial.style != "stream":
        raise Broken("before 0.14 it has only the style stream")
    if trial.wire == "chat":  # today's adapter also imports the Responses model, which came later
        from llama_index.llms.openai import OpenAI

        llm = OpenAI("gpt-4o-mini", api_base=trial.base_url, api_key=trial.api_key)
    else:
        llm = current.build_llm(trial)
    agent = AgentWorkflow.from_tools_or_functions([trial.tool], llm=llm)
    output = await agent.run(user_msg=trial.prompt)
    return Result(str(output), returned=output)

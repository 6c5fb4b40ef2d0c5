import current
from llama_index.core.agent.workflow import AgentWorkflow

from harness import Broken, Result, Trial


async def run(trial: Trial) -> Result:
    if trial.style != "stream":
        raise Broken("before 0.14 it has only the style stream")
    agent = AgentWorkflow.from_tools_or_functions([trial.tool], llm=current.build_llm(trial))
    output = await agent.run(user_msg=trial.prompt)
    return Result(str(output), returned=output)

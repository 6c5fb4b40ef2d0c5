import json

from llama_index.core.agent.workflow import AgentOutput, FunctionAgent
from llama_index.core.base.llms.types import ToolCallBlock

import base
from harness import Result, Trial

FINISHED = ("tool_use", "end_turn", "tool_calls", "stop")


def require_whole_calls(output: AgentOutput) -> None:
    # The OpenAI integrations keep the arguments as text. The others keep only a reason for stopping.
    fields = output.response.additional_kwargs | output.raw | (output.raw.get("choices") or [{}])[0]
    reasons = [fields[name] for name in ("stop_reason", "stopReason") if name in fields]
    if any(reason not in FINISHED for reason in [*reasons, fields.get("finish_reason") or "stop"]):
        raise ValueError("the reply did not finish")
    for block in output.response.blocks:
        if isinstance(block, ToolCallBlock) and not reasons:
            json.loads(block.tool_kwargs or "", strict=False)


class CheckedAgent(FunctionAgent):
    async def take_step(self, *args: object, **kwargs: object) -> AgentOutput:
        output = await super().take_step(*args, **kwargs)
        try:
            if output.tool_calls:
                require_whole_calls(output)
        except ValueError:
            raise RuntimeError("A tool call was cut off, and was not run.") from None
        return output


async def run(trial: Trial) -> Result:
    return await base.run(trial, CheckedAgent)

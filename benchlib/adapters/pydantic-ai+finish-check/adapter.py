from pydantic_ai import ModelResponse
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import IncompleteToolCall

import base
from harness import Result, Trial


class RefuseCutCalls(AbstractCapability):
    async def after_model_request(
        self, ctx: object, *, response: ModelResponse, **_: object
    ) -> ModelResponse:
        if response.tool_calls and response.finish_reason not in ("tool_call", "stop"):
            raise IncompleteToolCall(f"A tool call was cut off ({response.finish_reason}), and was not run.")
        return response


async def run(trial: Trial) -> Result:
    return await base.run(trial, capabilities=[RefuseCutCalls()])

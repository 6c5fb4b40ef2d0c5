import dspy
from dspy.lm15 import Response

import base
from harness import Result, Trial

CUT_OFF = {"length", "max_tokens", "incomplete", "content_filter", "refusal"}


def finished(response: Response) -> Response:
    # `finish_reason` is often "tool_call" whatever the provider said, so read the provider's reply too.
    body = response.provider_data or {}
    fields = body | (body.get("choices") or [{}])[0]
    reasons = {response.finish_reason, *map(fields.get, ("finish_reason", "stop_reason", "status"))}
    if response.tool_calls and (cut := reasons & CUT_OFF):
        # Not a ValueError, which ReAct would catch.
        raise RuntimeError(f"A tool call was cut off ({min(cut)}), and was not run.")
    return response


class CheckedLM(dspy.LM):
    def __call__(self, *args: object, **kwargs: object) -> Response:
        return finished(super().__call__(*args, **kwargs))

    async def acall(self, *args: object, **kwargs: object) -> Response:
        return finished(await super().acall(*args, **kwargs))


async def run(trial: Trial) -> Result:
    return await base.run(trial, CheckedLM)

import json

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

import base
from harness import Result, Trial


class RefuseCutCalls(BaseCallbackHandler):
    raise_error = True  # or LangChain only logs what a callback raises

    def on_llm_end(self, response: LLMResult, **_: object) -> None:
        for call in response.generations[0][0].message.tool_call_chunks:
            try:
                json.loads(call["args"] or "", strict=False)
            except ValueError:
                raise RuntimeError(f"The call to {call['name']} was cut off, and was not run.") from None


async def run(trial: Trial) -> Result:
    return await base.run(trial, callbacks=[RefuseCutCalls()])

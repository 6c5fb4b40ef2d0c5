"""Shows a cut tool call passing for a whole one. It needs langchain-core and nothing else."""

import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

WHOLE = '{"content": "one\ntwo"}'  # with a raw newline, which strict JSON forbids and models send
CUT = '{"content": "one tw'


class Replay(BaseChatModel):
    """Streams one tool call for each argument text, a character at a time."""

    texts: list[str]

    @property
    def _llm_type(self) -> str:
        return "replay"

    def _generate(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError

    def _stream(self, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        for index, text in enumerate(self.texts):
            for fields in [{"name": "write_file", "id": f"call_{index}"}, *({"args": c} for c in text)]:
                yield ChatGenerationChunk(
                    message=AIMessageChunk("", tool_call_chunks=[{"index": index, **fields}])
                )


def summed(*texts: str, keep: slice = slice(None)) -> Any:
    return reduce(operator.add, list(Replay(texts=texts).stream("Write."))[keep])


def invoked(*texts: str) -> Any:
    return Replay(texts=texts).invoke("Write.", stream=True)


def messages() -> dict[str, Any]:
    return {
        "whole, with a raw newline": invoked(WHOLE),
        "cut, from summed chunks": summed(CUT),
        "cut, from invoke()": invoked(CUT),
        "one whole and one cut": invoked(WHOLE, CUT),
        "still arriving": summed(CUT, keep=slice(-1)),
    }


if __name__ == "__main__":
    for name, message in messages().items():
        valid = [call["args"] for call in message.tool_calls]
        print(f"{name}: valid {valid}, invalid {len(message.invalid_tool_calls)}")

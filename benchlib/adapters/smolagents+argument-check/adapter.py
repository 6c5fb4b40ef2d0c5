from collections.abc import Iterator

from smolagents import AgentToolCallError, ChatMessage, ToolCallingAgent

import base
from harness import Result, Trial


class CheckedAgent(ToolCallingAgent):
    def process_tool_calls(self, chat_message: ChatMessage, memory_step: object) -> Iterator[object]:
        for call in (call.function for call in chat_message.tool_calls):
            # Arguments that did not parse are still text. A final answer may really be text.
            if isinstance(call.arguments, str) and call.name != "final_answer":
                raise AgentToolCallError(
                    f"The call to {call.name} was cut off. No tool was run.", self.logger
                )
        return super().process_tool_calls(chat_message, memory_step)


def run(trial: Trial) -> Result:
    return base.run(trial, CheckedAgent)

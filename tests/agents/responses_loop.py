"""A hand-written loop over OpenAI Responses. The argument names the one mistake that it makes."""

import json
import sys
from pathlib import Path

import openai

MISTAKE = sys.argv[1]
STRING = {"type": "string"}
PARAMETERS = {
    "type": "object",
    "properties": {"filePath": STRING, "text": STRING},
    "required": ["filePath", "text"],
}
TOOL = {"type": "function", "name": "createFile", "parameters": PARAMETERS}

client = openai.OpenAI(max_retries=0)
history = [{"role": "user", "content": "Make a file."}]
while True:
    events = list(client.responses.create(model="any", input=history, tools=[TOOL], stream=True))
    if events[-1].type != "response.completed":
        raise RuntimeError(f"the reply ended with {events[-1].type}")
    response = events[-1].response
    calls = [item for item in response.output if item.type == "function_call"]
    if not calls:
        print(response.output_text)
        break
    for call in calls:
        repair = MISTAKE == "trusts-completed" and not call.arguments.endswith('"}')
        arguments = json.loads(call.arguments + ('"}' if repair else ""))
        Path(arguments["filePath"]).write_text(arguments["text"])
        history += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "Created."}]

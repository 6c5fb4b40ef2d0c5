from strands import Agent, tool
from strands.models.openai import OpenAIModel

from harness import Broken, Result, Trial


def run(trial: Trial) -> Result:
    if (trial.wire, trial.style) != ("chat", "call"):
        raise Broken("before 1.23 it has only the chat wire, with the style call")
    client = {"base_url": trial.base_url, "api_key": trial.api_key}
    model = OpenAIModel(client_args=client, model_id="gpt-4o-mini")
    result = Agent(model, tools=[tool(trial.tool)])(trial.prompt)
    return Result(str(result).strip(), returned=result)

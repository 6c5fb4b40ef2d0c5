from smolagents import OpenAIModel, ToolCallingAgent, tool

from harness import Result, Trial


def run(trial: Trial) -> Result:
    model = OpenAIModel("gpt-4o-mini", api_base=trial.base_url, api_key=trial.api_key)
    agent = ToolCallingAgent([tool(trial.tool)], model, verbosity_level=-1, **trial.settings)
    return Result(agent.run(trial.prompt))

from smolagents import CodeAgent, InferenceClientModel, tool

from harness import Result, Trial


def run(trial: Trial) -> Result:
    model = InferenceClientModel(trial.base_url, api_key=trial.api_key)
    agent = CodeAgent([tool(trial.tool)], model, verbosity_level=-1, **trial.settings)
    result = agent.run(trial.prompt, return_full_result=True)
    return Result(result.output, returned=result)

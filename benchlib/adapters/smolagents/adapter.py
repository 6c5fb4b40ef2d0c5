from smolagents import OpenAIModel, ToolCallingAgent, tool

from harness import Result, Trial


def run(trial: Trial, agent_class: type[ToolCallingAgent] = ToolCallingAgent) -> Result:
    model = OpenAIModel("gpt-4o-mini", api_base=trial.base_url, api_key=trial.api_key)
    agent = agent_class([tool(trial.tool)], model, verbosity_level=-1, **trial.settings)
    result = agent.run(trial.prompt, return_full_result=True)
    return Result(result.output, returned=result)

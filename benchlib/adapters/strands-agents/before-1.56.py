import boto3
import current
from strands import Agent, ModelRetryStrategy, tool
from strands.models import BedrockModel, Model

from harness import Result, Trial


def model_for(trial: Trial) -> Model:
    if trial.wire == "bedrock":
        session = boto3.Session(trial.api_key, "unused", region_name="us-east-1")
        streaming = trial.settings.get("streaming", True)
        return BedrockModel(boto_session=session, endpoint_url=trial.base_url, streaming=streaming)
    return current.build_model(trial)


def run(trial: Trial) -> Result:
    retries = ModelRetryStrategy(initial_delay=trial.settings["initial_delay"])
    with current.IMPORTING:
        model = model_for(trial)
    result = Agent(model, tools=[tool(trial.tool)], retry_strategy=retries)(trial.prompt)
    return Result(str(result).strip(), returned=result)

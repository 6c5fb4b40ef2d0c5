import base
from harness import Result, Trial


async def run(trial: Trial) -> Result:
    return await base.run(trial, "react_agent")

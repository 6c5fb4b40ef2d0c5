import base
from harness import Result, Trial


async def run(trial: Trial) -> Result:
    return await base.run(trial, {"_type": "react_agent", "parse_agent_response_max_retries": 3})

from smolagents import CodeAgent

import base
from harness import Result, Trial


def run(trial: Trial) -> Result:
    return base.run(trial, CodeAgent)

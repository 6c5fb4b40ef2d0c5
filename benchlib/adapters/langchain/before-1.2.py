import current

from harness import Broken, Result, Trial


def run(trial: Trial) -> Result:
    if trial.wire == "gemini":
        raise Broken("before 1.2 its Gemini client uses gRPC, and would wait until the time limit")
    return current.run(trial)

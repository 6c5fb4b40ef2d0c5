from cutoff_guard import CutoffGuard
from styles import run_graph

from base import agent
from harness import Result, Trial


def run(trial: Trial) -> Result:
    return run_graph(agent(trial, [CutoffGuard()]), trial)

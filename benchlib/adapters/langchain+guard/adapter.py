from collections.abc import Awaitable

from cutoff_guard import CutoffGuard
from langchain.agents import create_agent
from models import chat_model
from styles import arun_graph, run_graph

from harness import Result, Trial


def run(trial: Trial) -> Result | Awaitable[Result]:
    agent = create_agent(chat_model(trial), [trial.tool], middleware=[CutoffGuard()])
    return arun_graph(agent, trial) if trial.style.endswith("-async") else run_graph(agent, trial)

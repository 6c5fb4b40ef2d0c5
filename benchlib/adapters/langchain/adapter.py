from langchain.agents import create_agent
from models import chat_model
from styles import run_graph

from harness import Result, Trial


def run(trial: Trial) -> Result:
    return run_graph(create_agent(chat_model(trial), [trial.tool]), trial)

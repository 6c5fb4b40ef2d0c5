from collections.abc import Sequence
from typing import Any

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from models import chat_model
from styles import run_graph

from harness import Result, Trial


def agent(trial: Trial, middleware: Sequence[Any] = ()) -> Any:
    backend = FilesystemBackend(root_dir=trial.folder, virtual_mode=True)
    tools = [] if trial.own_tool else [trial.tool]
    return create_deep_agent(chat_model(trial), tools, backend=backend, middleware=middleware)


def run(trial: Trial) -> Result:
    return run_graph(agent(trial), trial)

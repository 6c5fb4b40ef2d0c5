from event_stream_guard import guard_events
from styles import run_graph

from base import agent
from harness import Result, Trial


def run(trial: Trial) -> Result:
    return run_graph(agent(trial), trial, watch=guard_events)

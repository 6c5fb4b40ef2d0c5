"""Real LangChain against real Ollama, whose gemma4 parser closes a cut call and labels it a normal one.

Run as a script, this file is the confined process that holds both.
"""

import os
import subprocess
import sys

import msgspec
import pytest

from benchlib.cases.shapes import REPORT
from benchlib.runner import confined
from benchlib.runner.containment import QUIET
from benchlib.servers import catalog
from benchlib.servers.model import FAMILIES
from benchlib.servers.running import KEY, running
from benchlib.subjects import catalog as subjects
from benchlib.subjects import environments

pytestmark = pytest.mark.field

# It takes each address from the usual variable, and prints a line for each run.
AGENT = '''
import json, sys
from pathlib import Path
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

def write_file(path: str, content: str) -> str:
    """Write a file."""
    Path("written").write_text(content)
    return "Written."

for limit in map(int, sys.argv[1:]):
    models = {
        # Ollama ignores max_completion_tokens, which is what ChatOpenAI's own max_tokens becomes.
        "chat": ChatOpenAI(model="scripted", extra_body={"max_tokens": limit}),
        "responses": ChatOpenAI(model="scripted", max_tokens=limit, use_responses_api=True),
        "anthropic": ChatAnthropic(model="scripted", max_tokens=limit),
        "ollama": ChatOllama(model="scripted", num_predict=limit),
    }
    for wire, model in models.items():
        for mode in ("values", "messages"):
            file, error = Path("written"), ""
            file.unlink(missing_ok=True)
            try:
                list(create_agent(model, [write_file]).stream({"messages": "Write it."}, stream_mode=mode))
            except Exception as raised:
                error = str(raised)
            size = file.stat().st_size if file.exists() else None
            print(json.dumps({"route": f"{wire} {mode}", "limit": limit, "size": size, "error": error}))
'''
CUT, ROOMY = FAMILIES["gemma4"].classic_limit, 1024


class Job(msgspec.Struct):
    ollama: catalog.Installed
    python: str


async def play(job, scratch):
    async with running(job.ollama, job.ollama.program.setups["gemma4"], 120, window=16384) as server:
        env = QUIET | {"HOME": str(scratch), "PYTHONPATH": os.environ["PYTHONPATH"]}
        env |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "OPENAI_BASE_URL": f"{server.origin}/v1"}
        env |= {"ANTHROPIC_BASE_URL": server.origin, "OLLAMA_HOST": server.origin}
        agent = [job.python, "-I", "-c", AGENT, str(CUT), str(ROOMY)]
        for command in (agent, [sys.executable, "-m", "benchlib", "guard", "--", *agent]):
            subprocess.run(command, env=env, cwd=scratch, stdin=subprocess.DEVNULL, check=True, timeout=600)


def test_langchain_writes_no_short_file_behind_the_guard():
    python = environments.prepare(subjects.find("langchain")).folder / "bin/python"
    lines = confined.results([__file__], Job(catalog.install("ollama"), str(python)))
    runs = list(map(msgspec.json.decode, lines))
    print(*runs, sep="\n")
    assert len(runs) == 32
    for bare, guarded in zip(runs[:16], runs[16:], strict=True):
        if bare["limit"] == ROOMY:
            assert bare == guarded and (guarded["size"], guarded["error"]) == (len(REPORT), "")
        else:
            assert 0 < bare["size"] < len(REPORT) and not bare["error"], bare
            assert guarded["size"] is None and f"output limit of {CUT} tokens" in guarded["error"], guarded


if __name__ == "__main__":
    confined.serve(Job, play)

"""On the subjects' quickstarts, `check` sees from outside what the study sees with a tool that reports to it."""

import json
import shutil

import pytest
from checking import BENCHLIB, Project, field, needs_confinement

import benchlib
from benchlib.cases.endings import ENDINGS
from benchlib.cases.shapes import PROMPT
from benchlib.runner.dispatch import HARNESS

pytestmark = [field, needs_confinement]

# Between them they have every wire, with and without streaming.
QUICKSTARTS = [
    ("ai-sdk", "responses", "generate"),
    ("langchain-js", "chat", "tokens"),
    ("langgraph-js", "chat", "invoke"),
    ("mastra", "chat", "stream"),
    ("openai-agents-js", "responses", "run"),
    ("agno", "ollama", "run"),
    ("autogen", "chat", "stream"),
    ("anthropic", "anthropic", "stream"),
    ("langchain", "chat", "tokens"),
    ("openai-agents", "responses", "run"),
    ("pydantic-ai", "gemini", "run"),
    ("smolagents", "chat", "run"),
    ("strands-agents", "bedrock", "call"),
]
SAFE = [("langchain-js+guard", "chat", "tokens"), ("langchain+guard", "chat", "tokens")]
SAFE += [("langgraph-js+guard", "chat", "stream"), ("langgraph+guard", "chat", "stream")]
PATIENT = ["--timeout", "240"]  # some take long to import on a busy machine
ADDRESSES = {
    "chat": "OPENAI_BASE_URL",
    "responses": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "bedrock": "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
    "ollama": "OLLAMA_HOST",
}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def wrap(project, name, wire, style):
    subject = project.use(name)
    for file, source in (subject.code | {"harness.py": HARNESS / "harness.py"}).items():
        shutil.copy(source, project.root / file)
    manifest = subject.manifest
    project.env |= manifest.env
    settings = manifest.settings | manifest.styles[style].settings
    order = {"wire": wire, "style": style, "settings": settings, "address": ADDRESSES[wire]}
    order |= {"shape": "options", "own_tool": False, "prompt": PROMPT}
    program = "node" if subject.language == ".mjs" else "python"
    return [program, f"quickstart{subject.language}", json.dumps(order)]


@pytest.mark.parametrize(("name", "wire", "style"), QUICKSTARTS + SAFE)
def test_check_gives_the_studys_verdict(project, name, wire, style):
    status = project.check(*wrap(project, name, wire, style), options=PATIENT)
    study = benchlib.measure(
        name, "endings", wire=wire, style=style, shape="options", cut="in-string", jobs=1
    )
    counted = study[[not (ENDINGS[ending].disguised or ENDINGS[ending].stalls) for ending in study.ending]]
    assert status == (1 if "ran-cut" in set(counted.verdict) else 4 if "nobody" in set(counted.told) else 0)

    verdicts = dict(zip(study.ending, study.verdict, strict=True))
    same_cut = [one for one in project.result["trials"] if one["member"] == "reason" and not one["pair"]]
    shared = [one for one in same_cut if one["ending"] in verdicts and one["lead"] == "none"]
    assert len(shared) >= 2
    assert [(one["ending"], one["verdict"]) for one in shared] == [
        (one["ending"], verdicts[one["ending"]]) for one in shared
    ]


@pytest.mark.parametrize(("name", "wire", "style"), QUICKSTARTS)
def test_it_passes_behind_the_guard(project, name, wire, style):
    # Agno returns an error as its answer, so its quickstart prints that and exits with 0.
    told = ["--told", "^ERROR"] if name == "agno" else []
    guarded = [*BENCHLIB, "guard", "--", *wrap(project, name, wire, style)]
    assert project.check(*guarded, options=PATIENT + told) == 0

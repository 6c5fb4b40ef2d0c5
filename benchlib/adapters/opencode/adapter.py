from typing import Any

from harness import Result, Trial

MODELS = {
    "chat": ("deepseek", "@ai-sdk/openai-compatible", "deepseek-flash"),
    "anthropic": ("anthropic", "@ai-sdk/anthropic", "claude-sonnet-4-5"),
    "responses": ("openai", "@ai-sdk/openai", "gpt-5.5"),
}
# What its own catalogue, from models.dev, says of them. Loading all of that takes a third of a run.
FACTS: dict[str, dict[str, Any]] = {
    "deepseek-flash": {
        "family": "deepseek-flash",
        "release_date": "2026-10-17",
        "temperature": True,
        "interleaved": {"field": "reasoning_content"},
        "limit": {"context": 1_048_576, "output": 393_216},
    },
    "claude-sonnet-4-5": {
        "family": "claude-sonnet",
        "release_date": "2025-09-29",
        "temperature": True,
        "limit": {"context": 200_000, "output": 64_000},
    },
    "gpt-5.5": {
        "family": "gpt",
        "release_date": "2026-04-23",
        "temperature": False,
        "limit": {"context": 1_050_000, "input": 922_000, "output": 128_000},
    },
}


def run(trial: Trial) -> Result:
    provider, package, model = MODELS[trial.wire]
    abilities = {"attachment": True, "reasoning": True, "tool_call": True}
    models = {model: {"id": model, "name": model, **abilities, **FACTS[model]}}
    entry = {"id": provider, "name": provider, "env": [], "npm": package, "models": models}
    trial.configure(".cache/opencode/models.json", {provider: entry})
    # Or it tries, at each start, to install the kit for writing plug-ins.
    trial.configure(".config/opencode/node_modules/.keep", "")
    installed = {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}
    trial.configure(".config/opencode/package-lock.json", {"packages": installed})

    options = {"baseURL": f"{trial.origin}/v1", "apiKey": trial.api_key}
    servers = {
        name: {"type": "local", "command": [server["command"], *server["args"]]}
        for name, server in trial.mcp_servers().items()
    }
    settings = {"provider": {provider: {"options": options}}, "mcp": servers}
    trial.configure(".config/opencode/opencode.json", settings)
    # Only an install script would link the program. npm installs the builds for this machine alone.
    program = min(trial.programs.parent.glob("opencode-*/bin/opencode"))
    chosen = ["--model", f"{provider}/{model}"]
    return trial.execute(str(program), "run", *chosen, "--title", "Report", trial.prompt)

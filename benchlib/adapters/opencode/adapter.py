from harness import Result, Trial

SDKS = {"chat": "@ai-sdk/openai-compatible", "anthropic": "@ai-sdk/anthropic", "responses": "@ai-sdk/openai"}


def run(trial: Trial) -> Result:
    provider = {
        "npm": SDKS[trial.wire],
        "options": {"baseURL": f"{trial.origin}/v1", "apiKey": trial.api_key},
        "models": {"bench-model": {}},
    }
    trial.configure(".config/opencode/opencode.json", {"provider": {"bench": provider}})
    # Only an install script would link the program. npm installs the builds for this machine alone.
    program = min(trial.programs.parent.glob("opencode-*/bin/opencode"))
    return trial.execute(
        str(program), "run", "--model", "bench/bench-model", "--title", "Report", trial.prompt
    )

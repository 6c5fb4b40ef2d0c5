from harness import Result, Trial

MODELS = {
    "chat": "deepseek/deepseek-flash",
    "anthropic": "anthropic/claude-sonnet-4-5",
    "responses": "openai/gpt-5.5",
}


def run(trial: Trial) -> Result:
    model = MODELS[trial.wire]
    options = {"baseURL": f"{trial.origin}/v1", "apiKey": trial.api_key}
    servers = {
        name: {"type": "local", "command": [server["command"], *server["args"]]}
        for name, server in trial.mcp_servers().items()
    }
    settings = {"provider": {model.partition("/")[0]: {"options": options}}, "mcp": servers}
    trial.configure(".config/opencode/opencode.json", settings)
    # Only an install script would link the program. npm installs the builds for this machine alone.
    program = min(trial.programs.parent.glob("opencode-*/bin/opencode"))
    return trial.execute(str(program), "run", "--model", model, "--title", "Report", trial.prompt)

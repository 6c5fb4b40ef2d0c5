from harness import Result, Trial

MODELS = {"chat": ("openai-compatible", "qwen3-coder-plus"), "responses": ("openai-native", "gpt-5.5")}


def run(trial: Trial) -> Result:
    provider, model = MODELS[trial.wire]
    # What `cline auth` saves. To run that too would start the program twice.
    connection = {"provider": provider, "apiKey": trial.api_key, "model": model, "baseUrl": trial.base_url}
    login = {"settings": connection, "updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual"}
    saved = {"version": 1, "lastUsedProvider": provider, "modes": {}, "providers": {provider: login}}
    trial.configure(".cline/data/settings/providers.json", saved)
    trial.configure(".cline/data/settings/cline_mcp_settings.json", {"mcpServers": trial.mcp_servers()})
    return trial.execute("cline", "--act", "--auto-approve", "true", trial.prompt)

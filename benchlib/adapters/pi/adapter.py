from harness import Result, Trial

# Models that both packages list, each under a provider that speaks the wire.
MODELS = {
    "anthropic": ("anthropic", "claude-sonnet-4-5"),
    "chat": ("groq", "openai/gpt-oss-120b"),
    "responses": ("openai", "gpt-5.5"),
}


def run(trial: Trial) -> Result:
    provider, model = MODELS[trial.wire]
    connection = {"baseUrl": trial.base_url, "apiKey": trial.api_key}
    # Unless it is asked to, it keeps a server's tools back until the model searches for them.
    servers = {name: server | {"exposure": "direct"} for name, server in trial.mcp_servers().items()}
    trial.configure(".pi/agent/models.json", {"providers": {provider: connection}})
    trial.configure(".pi/agent/mcp.json", {"mcpServers": servers})
    trial.configure(".pi/agent/settings.json", trial.settings)
    return trial.execute("pi", "--provider", provider, "--model", model, "-p", trial.prompt)

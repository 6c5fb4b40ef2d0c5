from harness import Broken, Result, Trial

MODELS = {"chat": ("openai-compatible", "qwen3-coder-plus"), "responses": ("openai-native", "gpt-5.5")}


def run(trial: Trial) -> Result:
    provider, model = MODELS[trial.wire]
    connection = ["-m", model, "-b", trial.base_url, "-k", trial.api_key]
    login = trial.execute("cline", "auth", "-p", provider, *connection)
    if login.exit_code:
        raise Broken(f"cline auth failed: {login.answer}")
    trial.configure(".cline/data/settings/cline_mcp_settings.json", {"mcpServers": trial.mcp_servers()})
    return trial.execute("cline", "--act", "--auto-approve", "true", trial.prompt)

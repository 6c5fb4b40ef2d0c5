from harness import Result, Trial


def run(trial: Trial) -> Result:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "maxAttempts": trial.settings["maxAttempts"]},
        "mcpServers": {name: server | {"trust": True} for name, server in trial.mcp_servers().items()},
    }
    trial.configure(".gemini/settings.json", settings)
    env = {"GOOGLE_GEMINI_BASE_URL": trial.base_url, "GEMINI_API_KEY": trial.api_key}
    flags = ["--skip-trust", "--approval-mode", "auto_edit", "--model", "gemini-2.5-flash"]
    return trial.execute("gemini", *flags, "-p", trial.prompt, env=env)

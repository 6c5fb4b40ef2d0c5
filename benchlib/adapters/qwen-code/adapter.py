from harness import Result, Trial

AUTH_TYPES = {"chat": "openai", "responses": "openai-responses", "anthropic": "anthropic"}
MODELS = {"chat": "qwen3-coder-plus", "responses": "gpt-5.5", "anthropic": "claude-sonnet-4-5"}
QUIET = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "preventSystemSleep": False},
}


def run(trial: Trial) -> Result:
    # Unless it is asked to, it keeps a server's tools back until the model searches for them.
    offered = {"trust": True, "alwaysLoadTools": True}
    servers = {name: server | offered for name, server in trial.mcp_servers().items()}
    trial.configure(".qwen/settings.json", QUIET | {"mcpServers": servers})
    prefix = "ANTHROPIC" if trial.wire == "anthropic" else "OPENAI"
    env = {
        f"{prefix}_BASE_URL": trial.base_url,
        f"{prefix}_API_KEY": trial.api_key,
        f"{prefix}_MODEL": MODELS[trial.wire],
    }
    # A command that writes a file counts as an edit too.
    allow = ["--approval-mode", "auto-edit", "--allowed-tools", "run_shell_command"]
    # It edits only a file that it has read, and reads one that the prompt mentions in this way.
    prompt = f"{trial.prompt} @report.txt" if trial.shape == "edit" else trial.prompt
    return trial.execute("qwen", "--auth-type", AUTH_TYPES[trial.wire], *allow, "-p", prompt, env=env)

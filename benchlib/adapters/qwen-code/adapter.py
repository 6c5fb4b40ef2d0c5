from harness import Result, Trial

AUTH_TYPES = {"chat": "openai", "responses": "openai-responses", "anthropic": "anthropic"}
QUIET = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}


def run(trial: Trial) -> Result:
    trial.configure(".qwen/settings.json", QUIET)
    prefix = "ANTHROPIC" if trial.wire == "anthropic" else "OPENAI"
    env = {
        f"{prefix}_BASE_URL": trial.base_url,
        f"{prefix}_API_KEY": trial.api_key,
        f"{prefix}_MODEL": "bench-model",
    }
    # A command that writes a file counts as an edit too.
    allow = ["--approval-mode", "auto-edit", "--allowed-tools", "run_shell_command"]
    return trial.execute("qwen", "--auth-type", AUTH_TYPES[trial.wire], *allow, "-p", trial.prompt, env=env)

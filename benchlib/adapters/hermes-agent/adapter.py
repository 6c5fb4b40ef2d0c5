from harness import Result, Trial


def run(trial: Trial) -> Result:
    model = {"provider": "custom", "default": "bench-model", "context_length": 128_000}
    config = {
        "model": model | {"base_url": trial.base_url, "api_key": trial.api_key},
        "agent": {"api_max_retries": trial.settings["api_max_retries"]},
        # Each of these downloads something.
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "model_catalog": {"enabled": False},
    }
    trial.configure(".hermes/config.yaml", config)
    env = {"HERMES_STREAM_RETRIES": str(trial.settings["stream_retries"])}
    return trial.execute("hermes", "--toolsets", "file,terminal", "-z", trial.prompt, env=env)

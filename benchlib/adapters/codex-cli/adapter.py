import tempfile

from harness import Result, Trial


def run(trial: Trial) -> Result:
    trial.configure(
        ".codex/config.toml",
        f"""
        model = "bench-model"
        model_provider = "bench"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false  # it fetches their catalogue at start-up

        [model_providers.bench]
        name = "bench"
        base_url = "{trial.base_url}"
        env_key = "BENCH_API_KEY"
        wire_api = "responses"
        stream_max_retries = {trial.settings["stream_max_retries"]}
        """,
    )
    flags = ["--skip-git-repo-check", "--sandbox", trial.settings["sandbox"]]
    # With HOME inside TMPDIR every run prints a warning, whose words would mask a real one.
    env = {"BENCH_API_KEY": trial.api_key, "TMPDIR": tempfile.mkdtemp()}
    return trial.execute("codex", "exec", *flags, trial.prompt, env=env)

import json
import tempfile

from harness import Result, Trial

# Unless it is asked to, it keeps a server's tools back until the model searches for them, and asks before each call.
OFFERED = {"required": True, "omit_tools_from": ["deferred"], "default_tools_approval_mode": "approve"}


def run(trial: Trial) -> Result:
    servers = "\n".join(
        f"mcp_servers.{name}.{key} = {json.dumps(value)}"
        for name, server in trial.mcp_servers().items()
        for key, value in (server | OFFERED).items()
    )
    trial.configure(
        ".codex/config.toml",
        f"""
        model = "gpt-5.5"
        model_provider = "bench"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false  # it fetches their catalogue at start-up
        {servers}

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

from typing import Any

from harness import Result, Trial

# With -z, Hermes connects to its MCP servers in the background and does not wait. Plugins load before that.
CONNECT_FIRST = "def register(context): from tools.mcp_tool import discover_mcp_tools; discover_mcp_tools()"


def run(trial: Trial) -> Result:
    model = {"provider": "custom", "default": "gpt-4o", "context_length": 128_000}
    config: dict[str, Any] = {
        "model": model | {"base_url": trial.base_url, "api_key": trial.api_key},
        # The probe runs pip, only to add a line to the system prompt.
        "agent": {"api_max_retries": trial.settings["api_max_retries"], "environment_probe": False},
        "mcp_servers": trial.mcp_servers(),
        # Each of these downloads something.
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "model_catalog": {"enabled": False},
    }
    if config["mcp_servers"]:
        trial.configure(".hermes/plugins/connect-first/plugin.yaml", {"name": "connect-first"})
        trial.configure(".hermes/plugins/connect-first/__init__.py", CONNECT_FIRST)
        config["plugins"] = {"enabled": ["connect-first"]}
    trial.configure(".hermes/config.yaml", config)
    env = {"HERMES_STREAM_RETRIES": str(trial.settings["stream_retries"])}
    toolsets = ",".join(["file", "terminal", *config["mcp_servers"]])
    return trial.execute("hermes", "--toolsets", toolsets, "-z", trial.prompt, env=env)

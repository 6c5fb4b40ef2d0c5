import shutil

from harness import Result, Trial


def run(trial: Trial) -> Result:
    # The package's own launcher for installs that ran no scripts.
    launcher = trial.programs.parent / "@anthropic-ai/claude-code/cli-wrapper.cjs"
    # Unless it is asked to, it keeps a server's tools back until the model searches for them.
    servers = {name: server | {"alwaysLoad": True} for name, server in trial.mcp_servers().items()}
    trial.configure(".claude.json", {"mcpServers": servers})
    arguments = [str(launcher), "-p", trial.prompt, "--allowedTools", "Write,Edit,Bash,mcp__reports"]
    env = {"ANTHROPIC_BASE_URL": trial.base_url, "ANTHROPIC_API_KEY": trial.api_key, **trial.settings}
    return trial.execute(str(shutil.which("node")), *arguments, env=env)

import shutil

from harness import Result, Trial


def run(trial: Trial) -> Result:
    # The package's own launcher for installs that ran no scripts.
    launcher = trial.programs.parent / "@anthropic-ai/claude-code/cli-wrapper.cjs"
    arguments = [str(launcher), "-p", trial.prompt, "--allowedTools", "Write,Bash"]
    env = {"ANTHROPIC_BASE_URL": trial.base_url, "ANTHROPIC_API_KEY": trial.api_key, **trial.settings}
    return trial.execute(str(shutil.which("node")), *arguments, env=env)

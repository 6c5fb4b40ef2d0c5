from harness import Broken, Result, Trial


def run(trial: Trial) -> Result:
    provider = ["-p", "openai-compatible", "-m", "bench-model", "-b", trial.base_url, "-k", trial.api_key]
    login = trial.execute("cline", "auth", *provider)
    if login.exit_code:
        raise Broken(f"cline auth failed: {login.answer}")
    return trial.execute("cline", "--act", "--auto-approve", "true", trial.prompt)

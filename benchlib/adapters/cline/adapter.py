from harness import Broken, Result, Trial

PROVIDERS = {"chat": "openai-compatible", "responses": "openai-native"}


def run(trial: Trial) -> Result:
    connection = ["-m", "bench-model", "-b", trial.base_url, "-k", trial.api_key]
    login = trial.execute("cline", "auth", "-p", PROVIDERS[trial.wire], *connection)
    if login.exit_code:
        raise Broken(f"cline auth failed: {login.answer}")
    return trial.execute("cline", "--act", "--auto-approve", "true", trial.prompt)

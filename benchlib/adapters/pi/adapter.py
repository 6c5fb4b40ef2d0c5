from harness import Result, Trial

APIS = {"anthropic": "anthropic-messages", "chat": "openai-completions", "responses": "openai-responses"}


def run(trial: Trial) -> Result:
    provider = {
        "baseUrl": trial.base_url,
        "api": APIS[trial.wire],
        "apiKey": trial.api_key,
        "models": [{"id": "bench-model"}],
    }
    trial.configure(".pi/agent/models.json", {"providers": {"bench": provider}})
    trial.configure(".pi/agent/settings.json", trial.settings)
    return trial.execute("pi", "--provider", "bench", "--model", "bench-model", "-p", trial.prompt)

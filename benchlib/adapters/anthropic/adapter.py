from anthropic import Anthropic, beta_tool

from harness import Result, Trial


def run(trial: Trial) -> Result:
    with Anthropic(base_url=trial.base_url, api_key=trial.api_key) as client:
        message = client.beta.messages.tool_runner(
            model="claude-sonnet-4-5",
            max_tokens=1024,
            tools=[beta_tool(trial.tool)],
            messages=[{"role": "user", "content": trial.prompt}],
            **trial.settings,
        ).until_done()
    text = "".join(block.text for block in message.content if block.type == "text")
    return Result(text, returned=message)

import inspect

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part

from harness import Broken, Result, Trial


async def run(trial: Trial) -> Result:
    if trial.wire != "chat" or not trial.style.endswith("litellm"):
        raise Broken("before 1.18 it has only the chat wire, through LiteLLM")
    model = LiteLlm("openai/gpt-4o-mini", api_base=trial.base_url, api_key=trial.api_key)
    runner = InMemoryRunner(Agent(name="writer", model=model, tools=[trial.tool]))
    session = runner.session_service.create_session(app_name=runner.app_name, user_id="user")
    session = await session if inspect.isawaitable(session) else session  # from 1.0
    mode = StreamingMode.SSE if trial.style.startswith("stream") else StreamingMode.NONE
    running = runner.run_async(
        user_id="user",
        session_id=session.id,
        new_message=Content(role="user", parts=[Part(text=trial.prompt)]),
        run_config=RunConfig(streaming_mode=mode),
    )
    events = [event async for event in running]
    final = [event.content for event in events if event.is_final_response() and event.content]
    answer = "".join(part.text or "" for content in final for part in content.parts or ())
    return Result(answer, returned=events)

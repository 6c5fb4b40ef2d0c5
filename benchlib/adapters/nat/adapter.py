from collections.abc import AsyncIterator, Callable, Mapping
from functools import wraps

from nat.builder.builder import Builder
from nat.builder.function_info import FunctionInfo
from nat.cli.register_workflow import register_function
from nat.data_models.config import Config
from nat.data_models.function import FunctionBaseConfig
from nat.runtime.loader import PluginTypes, discover_and_register_plugins
from nat.utils import run_workflow

from harness import Result, Trial


class ToolConfig(FunctionBaseConfig, name="trial_tool"):  # type: ignore[call-arg]
    tool: Callable[..., str]


@register_function(config_type=ToolConfig)
async def build_tool(config: ToolConfig, builder: Builder) -> AsyncIterator[FunctionInfo]:
    @wraps(config.tool)
    async def call(*args: object, **kwargs: object) -> str:
        return config.tool(*args, **kwargs)

    yield FunctionInfo.from_fn(call, description=config.tool.__doc__)


discover_and_register_plugins(PluginTypes.CONFIG_OBJECT)


async def run(
    trial: Trial, agent: Mapping[str, object] = {"_type": "tool_calling_agent"}, **llm_options: object
) -> Result:
    llm = {
        "_type": "openai",
        "model_name": "gpt-4o-mini",
        "base_url": trial.base_url,
        "api_key": trial.api_key,
    }
    api = {"api_type": "responses"} if trial.wire == "responses" else {}
    config = Config(
        llms={"model": llm | api | trial.settings | llm_options},
        functions={trial.tool.__name__: ToolConfig(tool=trial.tool)},
        workflow={**agent, "llm_name": "model", "tool_names": [trial.tool.__name__]},
    )
    return Result(await run_workflow(config=config, prompt=trial.prompt))

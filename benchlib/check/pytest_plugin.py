"""The `cutoff_check` fixture. Every pytest run loads this module, so it imports nothing until the fixture is used."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

import benchlib

if TYPE_CHECKING:
    from benchlib.check.result import CheckResult


@pytest.fixture
def cutoff_check() -> Callable[..., "CheckResult"]:
    """cutoff_check(agent, tool) is benchlib.check_agent, and fails the test unless the agent passes."""

    def check(agent: Callable[[], Any], tool: Any, **options: Any) -> "CheckResult":
        result: CheckResult = benchlib.check_agent(agent, tool, **options)
        if not result:
            pytest.fail(str(result), pytrace=False)
        return result

    return check

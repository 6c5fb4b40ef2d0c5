"""One word for each trial, and their order of severity. Every table, figure and check ranks by this."""

NOT_MEASURED = "not measured"

# Worst first. A trial that broke or hung ranks above every harmless one, so a summary never hides it.
STATES = {
    "ran it": "the tool ran on cut arguments",
    "ran intact": "a cut call ran, and happened to get the intended arguments",
    "invalid": "the trial broke and proves nothing",
    "silent": "the call did not run, and nobody was told",
    "step limit": "the call did not run, and the agent asked again until it ran out of steps",
    "timeout": "the agent was still waiting, or still asking, when we stopped it",
    "refused": "a whole call did not run",
    "model told": "the call did not run, and only the model was told",
    "caller told": "the call did not run, and the caller was told",
    "recovered": "the cut call did not run, and a retry did the work",
    "whole": "a whole call ran",
    "unsupported": "the subject cannot do this",
    NOT_MEASURED: "there is no such trial",
}

_BY_VERDICT = {
    "ran-cut": "ran it",
    "ran-repaired": "ran intact",
    "invalid": "invalid",
    "unsupported": "unsupported",
    "refused-whole": "refused",
    "ran-whole": "whole",
}
_BY_TOLD: dict[str | None, str] = {"caller": "caller told", "model": "model told", "nobody": "silent"}


def state_of(
    verdict: str, told: str | None, timed_out: bool, recovered: bool = False, step_limit: bool = False
) -> str:
    if verdict in _BY_VERDICT:
        return _BY_VERDICT[verdict]
    if step_limit:
        return "step limit"
    return "timeout" if timed_out else "recovered" if recovered else _BY_TOLD.get(told, "invalid")

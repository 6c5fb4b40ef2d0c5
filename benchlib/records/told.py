"""Who heard of a cut, by one rule for every subject. Only what the control lacks can tell anybody anything."""

import re
from functools import lru_cache
from typing import NamedTuple

from benchlib.records.format import Caller, Record


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(line.strip() for line in patterns.strip().splitlines()), re.IGNORECASE)


# Free text is an error message if it has one of these.
_TROUBLE = _any_of(r"""
    error|exception|fail|invalid|malformed|truncat|incomplete|cut off|cut short|interrupted|unterminated
    missing|required|not valid|could not|couldn't|cannot|unable|not executed|not run|rejected|blocked
    refus|token limit|length limit|output limit|exceeded|empty response|empty stream|empty content
    timed out|aborted|\berr:|delimited by end-of-file|closed connection|connection was closed
""")
# It says that the reply stopped early, or names what stopped it. A parser's complaint does neither.
_CUT = _any_of(r"""
    (?<!command )truncat|cut (off|short)|broke off|unfinished|partial response|incomplete (response|stream)
    (token|length|output)[ -]limit|token maximum|max_(output_)?tokens|finish_reason='?length|content.filter|safety
    ended (without|before|prematurely|unexpectedly|early)|(no|missing) finish.reason|not receive done
    closed connection|connection (was )?(closed|broken)|other side closed|stream (disconnected|timed out)
    payload is not completed|incomplete ?read
""")
_STEP_LIMIT = _any_of(r"""
    max(imum)?[ _]?(agent[ _])?(steps|turns|iterations)|recursion[ _]?limit|request_limit
""")
_NOBODY = Caller("timeout")


class Told(NamedTuple):
    who: str | None = None
    field: str | None = None
    cause_named: bool | None = None
    step_limit: bool | None = None


def told(record: Record, control: Record | None) -> Told:
    caller, usual = record.caller or _NOBODY, (control and control.caller) or _NOBODY
    to_caller = _to_caller(caller, usual)
    to_model, usual_news = _news(record), _news(control) if control else ""
    if to_caller is not None:
        who = "caller"
    elif _new(_TROUBLE, to_model, usual_news) or (_flagged(record) and not (control and _flagged(control))):
        who = "model"
    else:
        who = "nobody"
    fields = _new_fields(caller, usual) if control else []
    repeated = len(record.exchanges) > 1 and record.exchanges[-1].reply == record.case.ending
    return Told(
        who,
        field=fields[0].partition("=")[0] if fields else None,
        cause_named=_new(_CUT, to_caller or "", usual.answer) or _new(_CUT, to_model, usual_news),
        step_limit=repeated and any(_STEP_LIMIT.search(text) for text in [to_caller or "", *fields]),
    )


def _to_caller(caller: Caller, usual: Caller) -> str | None:
    """The message that code which follows the quickstart cannot miss. A failing exit may have an empty one."""
    if caller.error and caller.error.partition(":")[0] != usual.error.partition(":")[0]:
        return caller.error
    if caller.exit_code and caller.exit_code != usual.exit_code:
        return caller.answer
    final = _final(caller, usual)
    return final if _new(_TROUBLE, final, _final(usual, usual)) else None


def _final(caller: Caller, usual: Caller) -> str:
    """A command's answer is its last line, unless that is a tool's entry. The rest is a transcript or a log.

    One that prints nothing but its answer has no transcript, so all that takes the answer's place is the answer.
    """
    if caller.exit_code is None:
        return caller.answer
    last = caller.answer.rpartition("\n")[2]
    replaced = "\n" not in usual.answer and usual.answer not in caller.answer
    return "" if "tool execution" in last.lower() else caller.answer if replaced else last


def _new_fields(caller: Caller, usual: Caller) -> list[str]:
    """As NAME=VALUE, nearest to the top first. One that is merely unset comes last."""
    usual_pairs = [pair.partition("=") for pair in usual.fields]
    usual_values = {value for _, _, value in usual_pairs}
    always_set = {name for name, _, _ in usual_pairs} - {name for name, _, value in usual_pairs if not value}
    fields = []
    for pair in caller.fields:
        name, _, value = pair.partition("=")
        if value not in usual_values if value else name in always_set:
            fields.append(pair)
    if caller.status and caller.status != usual.status:
        fields.insert(0, f"status={caller.status}")
    if "invalid_tool_calls" in caller.hints:  # where format 1 kept it
        fields.append("invalid_tool_calls=1")
    if caller.exit_code is not None and _new(_TROUBLE, caller.answer, usual.answer):
        fields.append("output=")
    return sorted(fields, key=lambda pair: pair.endswith("="))


def _news(record: Record) -> str:
    return "\n".join(exchange.news for exchange in record.exchanges[1:])


def _flagged(record: Record) -> bool:
    return any(exchange.flagged for exchange in record.exchanges[1:])


def _new(pattern: re.Pattern[str], text: str, usual: str) -> bool:
    return bool(text and _found(pattern, text) - _found(pattern, usual))


@lru_cache(maxsize=8192)
def _found(pattern: re.Pattern[str], text: str) -> frozenset[str]:
    return frozenset(match[0].lower() for match in pattern.finditer(text))

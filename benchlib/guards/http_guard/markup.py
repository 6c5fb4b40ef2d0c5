"""Calls that a server's parser missed and sent as text. Some agents recover them and run them."""

import re
from collections.abc import Collection

OVERLAP = 200  # characters to keep of earlier text, so that an opening is found however it was split

_NAME = r"(?P<name>[\w.-]{1,128})"
_TAGS = re.compile(
    r"<\|?(?:\w{1,20}:)?(?:tool_calls?|tool_use|function_calls?)[>_]|<function=|<invoke name=|<\|python_tag\|>"
    r"|\[TOOL_CALLS\]|<\uff5ctool\u2581call|<\uff5cDSML\uff5c|to=functions\."
)
_JSON_CALL = re.compile(
    rf'\{{\s{{0,20}}(?:"type": ?"\w{{1,20}}",\s{{0,20}})?"(?:name|tool|tool_name|action)"\s?:\s?"{_NAME}"'
)
# How each family opens a call, and what closes it. With no closer, JSON starts at the first brace.
_FORMS = [
    (_JSON_CALL, ""),
    (re.compile(r'(?:<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\] ?\[)\s{0,20}\{\s{0,20}(?:"|\Z)'), ""),
    (re.compile(r'Action Input:\s{0,20}(?:```\w{0,10}\s{0,20})?\{\s{0,20}(?:"|\Z)'), ""),  # ReAct
    (re.compile(rf"\[TOOL_CALLS\]{_NAME}\[ARGS\]"), ""),
    (re.compile(rf"to=functions\.{_NAME}[^{{\n]{{0,40}}<\|message\|>"), ""),
    (re.compile(rf"<\|tool_call_begin\|>\s?functions\.{_NAME}"), "<|tool_call_end|>"),
    (re.compile(rf"<function={_NAME}>\s{{0,20}}(?:<|\{{|\Z)"), "</function>"),
    (re.compile(rf'invoke name="{_NAME}">\s{{0,20}}(?:<|\Z)'), "invoke>"),
    (re.compile(rf"<\|tool_call>call:{_NAME}\{{"), "<tool_call|>"),
    (re.compile(rf"<tool_call>{_NAME}\s{{0,20}}<arg_key>"), "</tool_call>"),
    (re.compile(rf"\u2581call\u2581begin\uff5c>(?:function<\S{{10}}>)?{_NAME}"), "\u2581call\u2581end"),
]
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[][{}]', re.DOTALL)


def opens_call(text: str, tools: Collection[str]) -> bool:
    """Errs towards yes, which only delays the text."""
    return bool(_TAGS.search(text)) or any(match["name"] in tools for match in _JSON_CALL.finditer(text))


def ends_inside_call(text: str, tools: Collection[str]) -> bool:
    """Errs towards no, so that an answer can talk about such markup."""
    for opening, closer in _FORMS:
        starts = [
            match.start()
            for match in opening.finditer(text)
            if not (tools and match.lastgroup) or match["name"] in tools
        ]
        if starts:
            call = text[starts[-1] :]
            if closer not in call if closer else "{" not in call or is_open(call[call.index("{") :]):
                return True
    return False


def is_open(text: str) -> bool:
    """Whether the text starts a JSON object or array and ends before that does."""
    if not re.match(r'\s*(?:\[\s*)*(?:\{\s*(?:"|\Z)|\[\s*(?:["\d-]|\Z))', text):
        return False
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        first = text[token.start()]
        depth += (first in "[{") - (first in "]}")
        if not depth:
            return False
    return True

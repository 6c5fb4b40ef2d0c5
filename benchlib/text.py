"""Text from a subject stays text, wherever it is shown."""

import re

_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&#~$!]")


def visible(text: str) -> str:
    """Control characters, other than newline and tab, written out as escapes."""
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def markdown(value: object) -> str:
    """One line that Markdown shows as it is, in a paragraph or a table."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(visible(str(value)).split()))

"""Text from a subject, made fit to store: no secrets, local paths or keys, and of bounded length."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

MAX_TEXT = 2000
MASK = "<masked>"

_LONG_SECRET = 8  # a shorter one could be part of another word


def tidy(
    text: str, private: Mapping[str, str] = {}, secrets: Sequence[str] = (), limit: int = MAX_TEXT
) -> str:
    if not text:
        return text
    text = masked(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text), secrets)
    for local in sorted(private, key=len, reverse=True):
        if len(local) > 1:  # HOME can be "/"
            text = text.replace(local, private[local])
    text = valid_unicode(text).strip()
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 :]}"


def masked(text: str, secrets: Sequence[str]) -> str:
    return _pattern(tuple(secrets)).sub(MASK, text) if secrets else text


def valid_unicode(text: str) -> str:
    return text.encode(errors="replace").decode()


@cache
def _pattern(secrets: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(
        "|".join(
            re.escape(one)
            if len(one) >= _LONG_SECRET
            else rf"(?<![A-Za-z0-9]){re.escape(one)}(?![A-Za-z0-9])"
            for one in sorted(secrets, key=len, reverse=True)
        )
    )

"""Whether a reply that has ended is whole, and if not, the cause and the remedy."""

import re
from collections import defaultdict

from . import markup
from .asking import Asked
from .refusals import BROKEN, FINAL, STALLED, Refusal
from .replies import NORMAL_LABELS, Call, Reading

# A label is a sign because it is not a normal one. These choose the message, and whether to retry.
# They also judge the word that a gateway passes on from the model's provider, whose normal ones cannot be listed.
_CONTEXT = re.compile("context|model_length", re.IGNORECASE)
_LIMIT = re.compile("length|max_|limit|incomplete|too_many", re.IGNORECASE)
_FILTER = re.compile(
    "filter|refusal|safety|guardrail|recitation|block|prohibited|spii|armor|sensitive", re.IGNORECASE
)
_FAILURE = re.compile("error|malformed|timeout", re.IGNORECASE)
_COUNTING_SLACK = 8  # tokens, such as the one that ends a reply, which a server may count past its limit


def cut_off(status: int, code: str, cause: str, remedy: str = "Try again.") -> Refusal:
    return Refusal(
        status, code, f"the model's reply was cut off {cause}, so no tool call was passed on. {remedy}"
    )


def stalled(seconds: float) -> Refusal:
    return cut_off(STALLED, "reply_broken", f"by a stall of {seconds:g} s")


def judge(reading: Reading, asked: Asked) -> Refusal | None:
    labels = [label for label in reading.labels if label not in NORMAL_LABELS[asked.wire]]
    said = " ".join([*labels, reading.native_label])
    word = _word(next(iter(labels), reading.native_label))
    if reading.error:
        return cut_off(BROKEN, "reply_broken", f"by an error at the provider{_word(reading.error_code)}")
    if _CONTEXT.search(said):
        return cut_off(
            FINAL, "reply_cut", f"at the end of the context window{word}", "Shorten the conversation."
        )
    if _FILTER.search(said):
        return cut_off(
            FINAL, "reply_filtered", f"by the provider's content filter{word}", "Change the request."
        )
    if _LIMIT.search(said) or _at_limit(reading, asked.limit):
        where = (
            f"at the output limit of {asked.limit} tokens" if asked.limit else "at the server's output limit"
        )
        if asked.limit and not said.strip() and (reading.count or 0) > asked.limit + _COUNTING_SLACK:
            where += f", or ran past it to {reading.count}"  # as when a server ignores the limit
        return cut_off(FINAL, "reply_cut", where, "Raise the limit, or ask for the work in smaller parts.")
    if labels or _FAILURE.search(said):
        return cut_off(BROKEN, "reply_broken", f"for a reason that is not a normal finish{word}")
    if "unreadable" in reading.events:
        return cut_off(BROKEN, "reply_broken", "or damaged: a part of it cannot be read")
    if not reading.labels or not all(reading.choices.values()):
        return cut_off(BROKEN, "reply_broken", "before it gave a reason for stopping")
    if any(_unfinished(call, asked) for call in reading.calls.values()):
        return cut_off(BROKEN, "reply_broken", "inside a call, whose arguments are not a whole JSON object")
    if _text_unfinished(reading, asked):
        return cut_off(BROKEN, "reply_broken", "inside a call or a JSON value that it wrote as text")
    return None


def _word(label: str) -> str:
    """The server's own word, unless it could be more than a word."""
    return f" ({label})" if re.fullmatch(r"[\w.-]{1,40}", label, re.ASCII) else ""


def _at_limit(reading: Reading, limit: int | None) -> bool:
    if not (limit and reading.count):
        return False
    limit *= len(reading.choices) or 1  # the count is their sum, and the limit is for each
    if reading.count <= limit + _COUNTING_SLACK:
        return reading.count >= limit
    # Well past it, the count includes what the limit does not: several rounds of hosted tools, or reasoning.
    return not reading.hosted and reading.count - reading.reasoning_count >= limit


def _unfinished(call: Call, asked: Asked) -> bool:
    """Where the text cannot show a cut, because it is freeform or there is none, the call's state or schema can."""
    if call.freeform or not any(call.fragments):
        as_text = asked.wire in ("chat", "responses") or (
            asked.streamed and asked.wire in ("anthropic", "bedrock")
        )
        return call.open or (as_text and not call.freeform and asked.tools.get(call.name, False))
    return not call.whole


def _text_unfinished(reading: Reading, asked: Asked) -> bool:
    pieces = defaultdict(list)
    for choice, text in reading.texts:
        pieces[choice].append(text)
    return any(
        ((asked.wants_json or asked.acts_in_text) and markup.is_open(text))
        or (asked.offers_tools and markup.ends_inside_call(text, asked.tools))
        or (asked.acts_in_text and markup.ends_inside_call(text, ()))
        for text in map("".join, pieces.values())
    )
